"""Keeps a wheel that we refuse, since it took long to make and shows what is wrong with it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubkernels.compile.workspace import open_workspace
from hubkernels.errors import CheckError, CompileError
from hubkernels.progress import Progress


@contextmanager
def kept_if_refused(wheel: Path, home: Path, progress: Progress) -> Iterator[None]:
    """It stays in the cache, where no `pip install dist/*` finds it, until the source's next refusal."""
    try:
        yield
    except (CheckError, CompileError) as error:
        with open_workspace("refused", home, progress) as folder:
            for earlier in folder.glob("*.whl"):
                earlier.unlink()
            kept = shutil.copy(wheel, folder)
        error.reword(error.cause, f"{error.remedy}\nThe refused wheel is kept for inspection: {kept}")
        raise
