"""Build, check, publish and load kernels for the Hugging Face Hub."""

from importlib import import_module

from hubkernels import errors  # noqa: F401 (`except hubkernels.errors.LoadError` needs no other import.)

# The stub beside this file lists the API, for type checkers and for us. Each name is imported on first use,
# so that loading a kernel pays for no build or server dependency.
with open(f"{__path__[0]}/__init__.pyi", encoding="utf-8") as _stub:  # noqa: PTH123 (pathlib is slow to import)
    _MODULES = {line.split()[-1]: line.split()[1] for line in _stub if line.startswith("from ")}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
