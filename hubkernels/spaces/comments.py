"""The comment on a line of ours, from which a later run builds the same source again.

It reads `# hubkernels: LINE`, where LINE is the one that it replaced. Any comment of the user follows.
"""

import re
import shlex
from pathlib import Path

from hubkernels.sources.package import PackageFolder
from hubkernels.sources.requirement import Variables, Wanted
from hubkernels.sources.requirements_file import read_line

MARK = "hubkernels:"


def write_source(source: Wanted, folder: Path) -> str:
    """`folder` is the Space's."""
    line = source.as_line
    return f"{MARK} {line}>=0" if _is_bare_folder(line, folder) else f"{MARK} {line}"


def read_source(comment: str, folder: Path, variables: Variables) -> Wanted | None:
    """None for a comment that is not ours."""
    if not comment.startswith(MARK):
        return None
    line = split_comment(comment)[0]
    return read_line(f"-e {shlex.quote(line)}" if _is_bare_folder(line, folder) else line, folder, variables)


def split_comment(comment: str) -> tuple[str, str]:
    """The source that we recorded in a line's comment, and what the user wrote there."""
    if not comment.startswith(MARK):
        return "", comment
    source, *own = re.split(r"\s#", comment.removeprefix(MARK), maxsplit=1)
    return source.strip(), "".join(own).strip()


def _is_bare_folder(line: str, folder: Path) -> bool:
    """Release 0.1.0 recorded `-e baker` as `baker`. So that means the folder, and `baker>=0` the index's."""
    found = re.fullmatch(r"(\w[\w .-]{0,200})(\[[^\]]*\])?", line)
    return bool(found and PackageFolder(folder / found[1]).has_backend)
