"""Reads from a compiler's errors what the bridge lacks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

# With these for -c, nvcc reads a file once and generates no code. It still checks the host's part.
NVCC_FRONT_END = ("-ptx", "--fdevice-syntax-only", "-Xcicc=--error_limit=100000")


@dataclass(frozen=True)
class Gap:
    """Something of torch that a source uses and the bridge does not have."""

    name: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}"

    @property
    def is_header(self) -> bool:
        return self.name.startswith("<")


_OWNER = r"(?P<owner>(?:at|c10|torch|caffe2)\b[\w:]*)"
_QUALIFIED = r"(?P<name>(?:at|c10|torch|caffe2)::[\w:]+)"
_MACRO = r"(?P<name>(?:AT|C10|CAFFE|TORCH|THC)_?[A-Z]\w*|THC\w+)"
_OVERLOAD = " with these arguments"

# The words of gcc and of nvcc, once all their quotation marks are made alike.
_MESSAGES = [
    (r"static assertion failed.*the bridge lacks (?P<name><\S+>)", ""),  # From a placeholder.
    (rf"'(?P<name>\w+)' is not a member of '{_OWNER}", ""),
    (rf"'(?P<name>\w+)' in (?:namespace )?'(?:class |struct )?{_OWNER}.* does not name a", ""),
    (rf"'(?:const )?(?:using \S+ = )?(?:class |struct )?{_OWNER}.* has no member named '(?P<name>\w+)'", ""),
    (rf"'(?P<name>\w+)' has not been declared in '{_OWNER}", ""),
    (rf"'{_QUALIFIED}' has not been declared", ""),
    (rf"(?:namespace|class|enum) '{_OWNER}.* has no member (?:class )?'(?P<name>\w+)'", ""),
    (rf"'{_MACRO}' (?:was not declared|does not name a type|has not been declared)", ""),
    (rf"no arguments to '{_MACRO}' that depend", ""),
    (rf"identifier '{_MACRO}' is undefined", ""),
    (
        r"hubkernels::SchemaType<(std::decay_t<)?(?:const )?(?P<name>\w+::.*?)(?(1)(?: ?&)?>) ?>'",
        " in an operator's signature",
    ),
    (r"attempt to use poisoned '(?P<name>\w+)'", ""),
    (rf"no matching function for call to '{_QUALIFIED}", _OVERLOAD),
    (rf"use of deleted function '(?:\S+ )?{_QUALIFIED}\(", _OVERLOAD),
    (rf"no instance of (?:overloaded function|function template|constructor) '{_QUALIFIED}", _OVERLOAD),
    (rf"too many arguments to function '(?:\S+ )?{_QUALIFIED}\(", _OVERLOAD),
]

_PLACE = r"(?P<file>[^\s:(][^:(]*)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvcc_line>\d+)\))"
_ERROR = re.compile(rf"{_PLACE}: (?:fatal |catastrophic )?error(?: #\S+)?: (?P<message>.*)")

# These lead from an error inside a header back to the source. gcc writes them before it, and nvcc after.
_INCLUDED = re.compile(rf"(?:In file included from|\s+from) {_PLACE}[,:]$")
_REQUIRED = re.compile(rf"{_PLACE}:\s+required from here")
_INSTANTIATED = re.compile(r" at line (?P<line>\d+)(?: of (?P<file>.*))?$")

_TORCH_HEADER = r"(?:ATen|c10|THC?|caffe2|torch)/\S+"
_OUR_HEADER = re.compile(r"(^|/)hubkernels/(\w+/)*\w+\.h$")

Place = tuple[str, int]


def find_gaps(output: str) -> list[Gap]:
    """In the order of the output, each once. An error that is not about torch gives none."""
    plain = re.sub(r"\x1b\[[\d;]*[mK]", "", output)
    lines = re.sub(r"[\u2018\u2019\"]", "'", plain).splitlines()
    gaps: list[Gap] = []
    includers: list[Place] = []
    instantiation: Place | None = None
    for index, text in enumerate(lines):
        if step := _INCLUDED.match(text):
            if not text.startswith(" "):
                includers = []
            includers.append(_place(step))
        elif step := _REQUIRED.match(text):
            instantiation = _place(step)
        elif error := _ERROR.match(text):
            details = list(takewhile(lambda line: line.startswith(" "), islice(lines, index + 1, None)))
            gap = _header_gap(error, includers) or _name_gap(error, details, instantiation)
            if gap and gap not in gaps:
                gaps.append(gap)
    return gaps


def first_uses(gaps: Iterable[Gap]) -> list[Gap]:
    """Each name once for each file, sorted by place."""
    firsts: dict[tuple[str, str], Gap] = {}
    for gap in sorted(gaps, key=lambda gap: (gap.file, gap.line, gap.name)):
        firsts.setdefault((gap.file, gap.name), gap)
    return list(firsts.values())


def write_placeholders(gaps: Iterable[Gap], folder: Path) -> bool:
    """Writes a header into `folder` for each one that the bridge lacks, and says whether any is new.

    A compiler stops at a missing header, and so would hide the gaps after it. With `folder` first on the
    include path it goes on, and the placeholder repeats the error for the line that included it.
    """
    is_any_new = False
    for gap in gaps:
        name = gap.name.strip("<>")
        if not gap.is_header or ".." in Path(name).parts or (folder / name).exists():
            continue
        nearest = "cuda/context.h" if "cuda" in name.lower() else "aten.h"
        lines = [
            "#include <hubkernels/torch.h>"
            if name.startswith("torch/")
            else f"#include <hubkernels/{nearest}>",
            f"#line {gap.line} {json.dumps(gap.file, ensure_ascii=False)}",
            f"static_assert(false, {json.dumps(f'the bridge lacks {gap.name}')});\n",
        ]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines), "utf-8")
        is_any_new = True
    return is_any_new


def _header_gap(error: re.Match[str], includers: list[Place]) -> Gap | None:
    if absent := re.match(rf"({_TORCH_HEADER}): No such file", error["message"]):
        return Gap(f"<{absent[1]}>", *_place(error))
    refusing = re.fullmatch(rf"(?P<folder>.*/include/|.*?/){_TORCH_HEADER}", error["file"])
    if not refusing or "TORCH_TARGET_VERSION is defined" not in error["message"]:
        return None
    # A header of torch has refused. What is lacking is the outermost one, which the source asked for.
    header = error["file"]
    for file, line in includers:
        if not file.startswith(refusing["folder"]):
            return Gap(f"<{header.removeprefix(refusing['folder'])}>", file, line)
        header = file
    return None


def _name_gap(error: re.Match[str], details: list[str], instantiation: Place | None) -> Gap | None:
    name = _name_in(error["message"], source=details[0] if details else "")
    if not name:
        return None
    if not _OUR_HEADER.search(error["file"]):
        return Gap(name, *_place(error))
    if details and (outermost := _INSTANTIATED.search(details[-1])):
        instantiation = outermost["file"] or error["file"], int(outermost["line"])
    return Gap(name, *(instantiation or _place(error)))


def _name_in(message: str, source: str) -> str | None:
    for pattern, suffix in _MESSAGES:
        if found := re.search(pattern, message):
            parts = [found.groupdict().get("owner"), found["name"]]
            return "::".join(filter(None, parts)).replace("::bridged", "") + suffix

    # For the remaining errors the compiler leaves out the name or its namespace, but quotes the source.
    if called := re.match(r"no matching function for call to '(\w+)[(<]", message):
        pattern, suffix = rf"\b(?:at|torch)::{called[1]}\b", _OVERLOAD
    elif message.startswith("too many arguments in function call"):
        pattern, suffix = r"\b(?:at|torch)::\w+(?=\()", _OVERLOAD
    elif "must be a class or namespace name" in message:
        pattern, suffix = r"\b(?:at|c10|torch)::\w+(?=::)", ""
    else:
        return None
    found = re.search(pattern, source)
    return found[0] + suffix if found else None


def _place(match: re.Match[str]) -> Place:
    return match["file"], int(match["line"] or match["nvcc_line"])
