"""A new kernel project, from the files in data/scaffold: the common ones, and those of one template."""

import importlib.metadata
import json
import os
import re
from pathlib import Path

from hubkernels.errors import UsageError, os_errors_as
from hubkernels.options import StrPath, Template
from hubkernels.paths import DATA
from hubkernels.project.manifest import check_name
from hubkernels.text import suggest

_TEMPLATES = DATA / "scaffold"
_NATIVE_FILES = """\
| `csrc/` | CPU and CUDA code |
| `torch-ext/binding.cpp` | Argument checks and operator registration |"""
# Each template, with its own rows of the README's table.
_KERNEL_FILES = {
    "cuda": _NATIVE_FILES,
    "aten": _NATIVE_FILES + "\n| `pyproject.toml` | The setting that makes one binary serve every torch |",
    "triton": """\
| `torch-ext/__MODULE__/triton_square.py` | The Triton kernel |
| `torch-ext/__MODULE__/binding.py` | Argument checks and operator registration |""",
}
# A repository often has these already, and the project works with the ones that it has.
_OPTIONAL = ("README.md", ".gitignore", "conftest.py")


def init(
    folder: StrPath, name: str | None = None, repo: str | None = None, *, template: Template = "cuda"
) -> list[Path]:
    """Write the project and return its files. `name` defaults to the folder's. Nothing is overwritten."""
    folder = Path(folder)
    if template not in _KERNEL_FILES:
        raise UsageError(f"There is no template {template!r}.", suggest(str(template), _KERNEL_FILES))
    try:
        name = check_name(name or re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-"))
    except ValueError as error:
        raise UsageError(str(error), "Give the kernel's name with --name.") from None
    if repo is not None and not re.fullmatch(r"[\w.-]+/[\w.-]+", repo, re.ASCII):
        raise UsageError(f"{repo!r} is not a repo id.", f"Write it as ORG/NAME, such as me/{name}.")
    module = name.replace("-", "_")
    values = {
        "__NAME__": name,
        "__MODULE__": module,
        "__KERNEL_FILES__": _KERNEL_FILES[template].replace("__MODULE__", module),
        "__REQUIREMENT__": own_requirement(),
        "__REPO__": repo or f"me/{name}",
        "__REPO_LINE__": f'repo-id = "{repo}"' if repo else f'# repo-id = "me/{name}"',
    }

    def fill(text: str) -> str:
        return re.sub("|".join(values), lambda match: values[match[0]], text)

    files = {}
    with os_errors_as(UsageError, f"Cannot write to {folder}", "Name another folder."):
        for relative, source in sorted(_sources(template).items()):
            path = folder / fill(str(relative))
            if not os.path.lexists(path):
                files[path] = fill(source.read_text(encoding="utf-8"))
            elif path.name not in _OPTIONAL:
                raise UsageError(f"{path} exists already.", "Name a new folder.")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    return list(files)


def _sources(template: str) -> dict[Path, Path]:
    """By their path in a project. A template's file replaces a common one."""
    sources = {}
    for root in (_TEMPLATES / "common", _TEMPLATES / template):
        for source in root.rglob("*.in"):
            sources[source.relative_to(root).with_suffix("")] = source
    return sources


def own_requirement() -> str:
    """The URL that pip installed hubkernels from. Empty if there is none that another machine could use."""
    try:
        origin = json.loads(
            importlib.metadata.distribution("hubkernels").read_text("direct_url.json") or "{}"
        )
    except importlib.metadata.PackageNotFoundError:
        return ""
    url = origin.get("url", "")
    # The workflow is published, so the URL may hold no user name, token or query.
    if not re.fullmatch(r"https://[\w.:/+%~-]+", url, re.ASCII):
        return ""
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    return str(url)
