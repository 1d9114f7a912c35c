"""Variant names: which framework, backend and machine a folder under build/ is for.

The grammar is that of the `kernels` client, which has two spellings for a compiled variant:

    torch211-cxx11-cu128-x86_64-linux                      compact
    torch-2.11-cuda-12.8-cpython-3.9-abi3-x86_64-linux     dotted
"""

import re
from dataclasses import dataclass

from hubkernels.targets.version import Version

_FRAMEWORK = r"(?P<framework>torch-stable-abi|torch|tvm-ffi)"
_CXX_ABI = r"(?:-cxx(?P<cxx_abi>11|98))?"
_BACKEND = r"(?P<backend>[a-z]+)"
_SYSTEM = r"(?P<machine>[A-Za-z0-9_]+)-(?P<os>[a-z0-9_]+)"
_MAJOR_MINOR = r"[0-9]{1,4}\.[0-9]{1,4}"
_DOTTED_BACKEND = rf"{_BACKEND}(?:-(?P<backend_version>{_MAJOR_MINOR}))?"
_PYTHON = rf"cpython-(?P<python>{_MAJOR_MINOR})-(?P<python_abi>abi3t?)"

_COMPACT = re.compile(
    rf"{_FRAMEWORK}(?P<framework_version>[0-9]{{2,5}}){_CXX_ABI}"
    rf"-(?!cuda){_BACKEND}(?P<backend_version>[0-9]{{2,5}})?-{_SYSTEM}"
)
_DOTTED = re.compile(
    rf"{_FRAMEWORK}-(?P<framework_version>{_MAJOR_MINOR}){_CXX_ABI}-{_DOTTED_BACKEND}-{_PYTHON}-{_SYSTEM}"
)
_PYTHON_ONLY = re.compile(rf"(?P<framework>torch|mlx)-{_BACKEND}")
# An SDK is a library for other kernels. It has no framework, and it may serve every backend.
_COMPILED_SDK = re.compile(rf"(?P<framework>sdk)(?:-{_DOTTED_BACKEND})?-{_PYTHON}-{_SYSTEM}")
_PYTHON_ONLY_SDK = re.compile(rf"(?P<framework>sdk)(?:-(?!universal|cpython){_BACKEND})?")
_GRAMMAR = (_COMPACT, _DOTTED, _PYTHON_ONLY, _COMPILED_SDK, _PYTHON_ONLY_SDK)

_VERSIONED_BACKENDS = ("cann", "cuda", "rocm", "xpu")
_UNVERSIONED_BACKENDS = ("cpu", "metal", "neuron", "tpu")
_FIRST_ABI3T = Version(3, 15)


@dataclass(frozen=True)
class Variant:
    name: str
    framework: str  # torch, torch-stable-abi, tvm-ffi, mlx or sdk
    backend: str  # cpu, cuda, rocm, metal, xpu, ..., or universal for all of them
    framework_version: Version | None = None
    backend_version: Version | None = None
    machine: str | None = None
    os: str | None = None
    python: Version = Version(3, 9)  # noqa: RUF009 (a tuple) The oldest Python that may load it.
    python_abi: str = "abi3"  # "abi3t" also loads in a free-threaded Python.
    cxx11_abi: bool | None = None  # None if the name does not say.

    @property
    def compiled(self) -> bool:
        return self.machine is not None

    @property
    def stable_abi(self) -> bool:
        return self.framework == "torch-stable-abi"

    @classmethod
    def parse(cls, name: str) -> "Variant":
        """Raises ValueError for a name that no client loads."""
        variant = cls.named(name)
        if variant is None:
            raise ValueError(f"{name!r} is not a variant name such as torch213-cxx11-cu130-x86_64-linux")
        return variant

    @classmethod
    def named(cls, name: str) -> "Variant | None":
        """None for a name that no client loads."""
        for pattern in _GRAMMAR:
            if match := pattern.fullmatch(name):
                parts = {key: text for key, text in match.groupdict().items() if text}
                if pattern is _COMPACT:
                    _spell_out(parts)
                return _variant(name, parts) if _is_consistent(parts) else None
        return None

    @classmethod
    def for_linux(cls, torch: Version, cuda: Version | None, machine: str, *, stable_abi: bool) -> "Variant":
        """A compiled variant, in the spelling that old and new clients both load."""
        framework = f"torch-stable-abi{torch.compact}" if stable_abi else f"torch{torch.compact}-cxx11"
        backend = f"cu{cuda.compact}" if cuda else "cpu"
        return cls.parse(f"{framework}-{backend}-{machine}-linux")

    def __str__(self) -> str:
        return self.name


def _spell_out(parts: dict[str, str]) -> None:
    """Turns the parts of a compact name into those of a dotted one."""
    digits = parts["framework_version"]
    parts["framework_version"] = f"{digits[0]}.{digits[1:]}"
    if parts["backend"] == "cu":
        parts["backend"] = "cuda"
    if digits := parts.get("backend_version", ""):
        # A backend's minor version has one digit, with one exception.
        is_rocm_7_14 = (parts["backend"], digits) == ("rocm", "714")
        parts["backend_version"] = "7.14" if is_rocm_7_14 else f"{digits[:-1]}.{digits[-1]}"


def _is_consistent(parts: dict[str, str]) -> bool:
    """The client's rules that the patterns do not express."""
    if "cxx_abi" in parts and parts["framework"] != "torch":
        return False
    if parts.get("python_abi") == "abi3t" and Version.parse(parts["python"]) < _FIRST_ABI3T:
        return False
    if "machine" in parts and "backend" in parts:
        known = _VERSIONED_BACKENDS if "backend_version" in parts else _UNVERSIONED_BACKENDS
        return parts["backend"] in known
    return True


def _variant(name: str, parts: dict[str, str]) -> Variant:
    def version(key: str) -> Version | None:
        return Version.parse(parts[key]) if key in parts else None

    return Variant(
        name,
        parts["framework"],
        parts.get("backend", "universal"),
        version("framework_version"),
        version("backend_version"),
        parts.get("machine"),
        parts.get("os"),
        version("python") or Variant.python,
        parts.get("python_abi", Variant.python_abi),
        parts["cxx_abi"] == "11" if "cxx_abi" in parts else None,
    )
