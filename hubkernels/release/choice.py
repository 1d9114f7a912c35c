"""Predicts which variant the stock `kernels` client picks, on any machine and by names alone.

In a load the client itself chooses, as long as we can ask it. A test holds the two to the same answers.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from hubkernels.release.variant import Variant
from hubkernels.targets.machine import Machine
from hubkernels.targets.version import Version

_NO_VERSION = Version(0, 0)


@dataclass(frozen=True)
class Installation:
    """All that the client looks at, on a real or an imagined machine. A Mac is taken to be recent."""

    torch: Version | None
    backend: str  # What torch was built for: cpu, cuda, rocm, ...
    backend_version: Version | None = None
    machine: str = "x86_64"
    os: str = "linux"
    python: Version = Version(3, 14)  # noqa: RUF009 (a tuple)
    free_threaded: bool = False
    cxx11_abi: bool = True  # It has been true of every torch wheel for Linux since 2.7.
    tvm_ffi: Version | None = None
    has_mlx: bool = False

    @classmethod
    def of(cls, machine: Machine) -> "Installation":
        """`machine` with the tvm-ffi and MLX that are installed here."""
        from importlib import metadata, util

        backend_version = machine.backend_version
        if backend_version and machine.backend == "xpu":  # torch writes 2025.1 as 20250101.
            backend_version = f"{backend_version[:4]}.{backend_version[5]}"
        tvm_ffi = next(iter(metadata.distributions(name="apache-tvm-ffi")), None)
        processor, _, system = machine.platform.partition("-")
        return cls(
            machine.torch_version,
            machine.backend,
            Version.of_release(backend_version) if backend_version else None,
            processor,
            system,
            Version.of_release(machine.python),
            free_threaded=machine.python_version is None,
            tvm_ffi=Version.of_release(tvm_ffi.version) if tvm_ffi else None,
            has_mlx=util.find_spec("mlx") is not None,
        )

    @classmethod
    def oldest_for(cls, *variants: Variant) -> "Installation":
        """It has no more than these need. If any installation accepts them all, this one does."""
        torches = [each.framework_version or _NO_VERSION for each in variants if each.framework != "tvm-ffi"]
        compiled = next((each for each in variants if each.compiled), variants[0])
        return cls(
            torch=max(torches, default=None),
            backend=next((each.backend for each in variants if each.backend != "universal"), "universal"),
            backend_version=max(each.backend_version or _NO_VERSION for each in variants),
            machine=compiled.machine or cls.machine,
            os=compiled.os or cls.os,
            python=max(each.python for each in variants),
            cxx11_abi=all(each.cxx11_abi is not False for each in variants),
            tvm_ffi=next((each.framework_version for each in variants if each.framework == "tvm-ffi"), None),
            has_mlx=any(each.framework == "mlx" for each in variants),
        )

    def accepts(self, variant: Variant) -> bool:
        if not self._has_framework(variant) or not self._has_backend(variant):
            return False
        if not variant.compiled:
            return True
        if self.free_threaded and variant.python_abi != "abi3t":
            return False
        return (variant.machine, variant.os) == (self.machine, self.os) and variant.python <= self.python

    def _has_framework(self, variant: Variant) -> bool:
        wanted = variant.framework_version
        if wanted is None:
            return variant.framework != "mlx" or self.has_mlx
        if variant.stable_abi:
            return self.torch is not None and wanted <= self.torch
        if variant.framework == "tvm-ffi":
            return wanted == self.tvm_ffi
        # Only on Linux does torch have a C++ ABI to match.
        has_abi = variant.cxx11_abi is None or (self.os == "linux" and variant.cxx11_abi == self.cxx11_abi)
        return wanted == self.torch and has_abi

    def _has_backend(self, variant: Variant) -> bool:
        if variant.backend != self.backend:
            return variant.backend == "universal"
        wanted, installed = variant.backend_version, self.backend_version or _NO_VERSION
        if wanted is None:
            return True
        if self.backend in ("cuda", "rocm"):  # These run what an earlier minor version built.
            return wanted.major == installed.major and wanted <= installed
        return wanted == installed


def predict_choice(variants: Iterable[Variant], installation: Installation) -> list[Variant]:
    """The variants that the client accepts, best first. It loads the first."""
    return sorted(filter(installation.accepts, variants), key=_rank)


def displaces(new: Variant, old: Variant) -> bool:
    """Whether some installation that accepts `old` could load `new` in its place."""
    oldest = Installation.oldest_for(old, new)
    # Between equals the client's pick is arbitrary, so an equal may displace.
    return oldest.accepts(old) and oldest.accepts(new) and _rank(new) <= _rank(old)


def _rank(variant: Variant) -> tuple[int, ...]:
    """The lowest is the best."""
    is_universal = variant.backend == "universal"
    if not variant.compiled:
        return 1, variant.framework == "sdk", is_universal
    stable_abi = variant.framework_version if variant.stable_abi else None
    return (
        0,
        ["torch-stable-abi", "torch", "tvm-ffi", "sdk"].index(variant.framework),
        *_newest_first(stable_abi),
        variant.cxx11_abi is not None,  # This outweighs the CUDA version.
        is_universal,
        *_newest_first(variant.backend_version),
        variant.python_abi == "abi3t",
        *_newest_first(variant.python),
    )


def _newest_first(version: Version | None) -> tuple[int, int]:
    major, minor = version or _NO_VERSION
    return -major, -minor
