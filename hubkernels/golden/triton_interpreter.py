"""Where there is no GPU, a kernel's Triton code runs in Triton's interpreter, on CPU tensors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch

from hubkernels.progress import Progress
from hubkernels.release.folder import VariantFolder, find_variants

_VARIABLE = "TRITON_INTERPRET"
_IMPORT = re.compile(rb"^\s*(import|from) triton\b", re.MULTILINE)


@contextmanager
def interpreting_triton(folder: Path, progress: Progress) -> Iterator[None]:
    """Triton reads the variable where a kernel is defined, so this goes around its import."""
    has_gpu = torch.cuda.is_available() or torch.xpu.is_available()
    if has_gpu or _VARIABLE in os.environ or not any(map(_imports_triton, find_variants(folder))):
        yield
        return
    if find_spec("triton"):
        progress.note("There is no GPU, so Triton's code runs in its interpreter")
    else:
        progress.note("warning: this kernel has Triton code, which runs only after `pip install triton`")
    os.environ[_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)


def _imports_triton(variant: VariantFolder) -> bool:
    sources = [name for name in variant.files if name.endswith(".py")]
    return any(_IMPORT.search(variant.read(name) or b"") for name in sources)
