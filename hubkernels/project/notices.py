"""The files that hold a licence or a notice, which go wherever their code goes."""

import re
from pathlib import Path

from hubkernels.release.layout import files_below

_WORDS = "(UN)?LICEN[CS]ES?|COPYING|COPYRIGHT|NOTICES?|AUTHORS|PATENTS"
_TERMS = r"(A?L?GPL|APACHE|BSD|CC|LESSER|LIB|MIT|MPL|THIRD|\d)[\w.-]*?"
NOTICE = re.compile(
    rf"(?i:(third[-_]?party[-_]?)?({_WORDS})([-_.]{_TERMS})?(\.txt|\.md|\.rst)?)"
    # Any other word beside it could be a script's or a secret's name, so that needs capitals and text.
    rf"|(?!.*KEY)([A-Z\d_-]+[-_])?({_WORDS})([-_][\w-]+|\.[A-Z][\w-]*)?(\.txt|\.md|\.rst)?"
)


def notices_in(folder: Path) -> list[str]:
    names = []
    for path in sorted(folder.iterdir()):
        if path.is_file() and NOTICE.fullmatch(path.name):
            names.append(path.name)
        elif path.is_dir() and path.name in ("LICENSES", "licenses"):
            names += [f"{path.name}/{name}" for name in visible_files(path)]
    return names


def visible_files(folder: Path) -> dict[str, Path]:
    files = files_below(folder)
    return {name: file for name, file in files.items() if not name.startswith(".") and "/." not in name}
