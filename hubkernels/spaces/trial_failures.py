"""Reads the log of a try that has failed, and names the first error and its remedy."""

import re
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from hubkernels.audit.report import Finding
from hubkernels.spaces.checkout import REQUIREMENTS, Checkout

_FRAME = re.compile(r'(?m)^\s*File "([^"]+)", line (\d+)')
# The frames are indented, and the exception's text follows them.
_TRACEBACK = re.compile(
    r"(?m)^Traceback \(most recent call last\):\n((?:[ \t].*\n)+)(.+(?:\n(?!\d|Traceback).+){0,3})"
)
_NO_COMPILER = (
    r"(gcc|g\+\+|\bcc|c\+\+|nvcc)'?:? .{0,20}(No such file|not found)|CUDA_HOME|no-cuda|Ninja is required"
    r"|No such file or directory: '(gcc|g\+\+|cc|c\+\+|nvcc)'"
)
_DOWNLOADS = r"/(file_download|_snapshot_download|hub)\.py|/(pooch|urllib3?|httpx2?)/"
_REMEDIES = {
    r"No CUDA GPUs|Found no NVIDIA driver|not compiled with CUDA|no CUDA-capable|libcuda\.so|CUDA driver": (
        "It got as far as its first use of the GPU, which a try hides. It may well start on the Space."
    ),
    r"/home/user/": "That path exists on the Space, and not in a try. A relative path serves both.",
    _NO_COMPILER: "It needs a compiler. `hubkernels check` says how to build that code ahead.",
    r"cannot open shared object file": (
        "If that is a system library, name its Debian package in packages.txt. A try does not install those,"
        " so install it on this machine too."
    ),
    r"undefined symbol|operator \S+ does not exist": (
        "That package was built for another torch. Pin one that fits."
    ),
}


def install_failure(log: str, code: int | None, seconds: int) -> Finding:
    if code is None:
        message = (
            f"installing took over {seconds} s. Try again, which keeps the downloads, or raise `--try-limit`"
        )
        return Finding("try", REQUIREMENTS, message)
    lines = log[max(0, *(log.find(mark) for mark in ("error: ", "×"))) :].partition("hint:")[0].splitlines()
    said = " ".join(" ".join(lines if len(lines) < 9 else [*lines[:2], "...", *lines[-5:]]).split())
    remedy = (
        "`hubkernels space` builds a wheel of a source that a line names." if "Failed to build" in log else ""
    )
    return Finding("try", REQUIREMENTS, f"the requirements do not install: {said[:900]} {remedy}".strip())


def start_failure(event: str, log: str, copy: Path, checkout: Checkout) -> Finding:
    """`copy` is the folder that the app ran in."""
    tracebacks = list(_TRACEBACK.finditer(log))
    if not tracebacks:
        said = " ".join(" ".join(log.strip().splitlines()[-6:]).split())[-600:]
        return Finding(
            "try", checkout.app_file, f"the app {event}" + (f". It last said: {said}" if said else "")
        )
    # The last one has ended the app, unless that is only Gradio giving up on a page which fails.
    is_about_page = "status" in event.partition("request")[2] or "localhost is not accessible" in log
    last = tracebacks[0 if is_about_page else -1]
    error = " ".join(last[2].split())[:500]
    frames = [(Path(copy, file), number) for file, number in _FRAME.findall(last[1])]
    own = [
        f"{file.relative_to(copy)}:{number}"
        for file, number in frames
        if file.is_relative_to(copy) and "<" not in file.name
    ]
    remedy = _remedy(error, last[1], [file for file, _ in frames])
    return Finding(
        "try",
        own[-1] if own else checkout.app_file,
        f"the app {event}: {error.rstrip('.')}. {remedy}".strip(),
    )


def _remedy(error: str, trace: str, files: list[Path]) -> str:
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, error):
            return remedy
    if (found := re.match(r"KeyError: '(\w+)'", error)) and "environ" in trace:
        return f"If the Space has that secret or variable, set it here and pass `--env {found[1]}`."
    if "cpp_extension" in trace:
        return _REMEDIES[_NO_COMPILER]
    is_import = error.startswith(("ImportError", "ModuleNotFoundError"))
    if not is_import and (re.search(_DOWNLOADS, trace) or "huggingface.co" in error):
        return (
            "It got as far as a download, such as that of its weights. A try has no token, so for a gated or"
            " private repo, name a variable that holds one with `--env`."
        )
    if found := re.match(r"ModuleNotFoundError: No module named '(\w+)'", error):
        return f"Add the package that provides `{found[1]}` to {REQUIREMENTS}."
    user = _package_of(files[-1]) if files else None
    culprit = f"{user.name} {user.version}" if user else ""
    other = re.search(r"cannot import name .* \((/.+?\.py)\)", error)
    if other and (provider := _package_of(Path(other[1]))):
        newer = "raise `sdk_version`" if culprit.startswith("gradio ") else f"update {culprit or 'the app'}"
        return (
            f"{culprit or 'The app'} does not work with {provider.name} {provider.version}."
            f" Pin {provider.name} below {_first_too_new(provider, user)}, or {newer}."
        )
    if culprit:
        return f"The error comes from {culprit}. Name another release or source of it, or pin what it needs."
    return ""


def _first_too_new(provider: Distribution, user: Distribution | None) -> str:
    """The major version after the one that `user` was written for, or else the one that is installed."""
    installed = Version(provider.version)
    for needed in map(Requirement, user.requires or () if user else ()):
        if canonicalize_name(needed.name) == canonicalize_name(provider.name):
            floors = [Version(each.version).major for each in needed.specifier if each.operator == ">="]
            if floors and floors[0] < installed.major:
                return str(floors[0] + 1)
    return str(installed.major or f"0.{installed.minor}")


def _package_of(file: Path) -> Distribution | None:
    """The installed package that has this file."""
    site = next((each for each in file.parents if each.name == "site-packages"), None)
    for each in distributions(path=[str(site)]) if site else ():
        if site and f"{file.relative_to(site)}," in (each.read_text("RECORD") or ""):
            return each
    return None
