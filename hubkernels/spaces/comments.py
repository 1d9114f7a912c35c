"""The comment on a line of ours, from which a later run builds the same source again.

It reads `# hubkernels: LINE OPTIONS`, where LINE is the one that it replaced, and OPTIONS are any that are
for this package alone. A comment of the user follows.
"""

import re
import shlex
from pathlib import Path

from hubkernels.sources.package import PackageFolder
from hubkernels.sources.requirement import Variables, Wanted
from hubkernels.sources.requirements_file import Line, read_line
from hubkernels.spaces.recipe import FIRST_FLAG, Recipe

MARK = "hubkernels:"


def write_source(source: Wanted, folder: Path) -> str:
    """`folder` is the Space's."""
    line = source.as_line
    return f"{MARK} {line}>=0" if _is_bare_folder(line, folder) else f"{MARK} {line}"


def read_source(comment: str, folder: Path, variables: Variables) -> Wanted | None:
    """None for a comment that is not ours."""
    if not comment.startswith(MARK):
        return None
    line = FIRST_FLAG.split(split_comment(comment)[0], maxsplit=1)[0].strip()
    return read_line(f"-e {shlex.quote(line)}" if _is_bare_folder(line, folder) else line, folder, variables)


def read_recipe(line: Line | None, folder: Path) -> Recipe:
    """The line of a source can have such a comment too, with only the options."""
    if not line:
        return Recipe()
    _, *options = FIRST_FLAG.split(split_comment(line.comment)[0], maxsplit=1)
    options += [f"--config-settings={shlex.quote(each)}" for each in line.config_settings]
    return Recipe.parse(" ".join(options), folder)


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
