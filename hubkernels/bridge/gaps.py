"""Reads from a compiler's errors what the bridge lacks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

# With these for -c, nvcc reads a file once and generates no code. It still checks the host's part.
NVCC_FRONT_END = ("-ptx", "--fdevice-syntax-only", "-Xcicc=--error_limit=100000")


@dataclass(frozen=True)
class Gap:
    """Something of torch, pybind11 or Python that a source uses and the bridge does not have."""

    name: str
    file: str
    line: int
    needs_python: bool = False
    """Whether real pybind11 and Python's full API have it. A binary that uses them serves one Python."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}"

    @property
    def is_header(self) -> bool:
        return self.name.startswith("<")


_NAMESPACE = r"(?:at|c10|torch|caffe2|pybind11|py)"
_OWNER = rf"(?P<owner>{_NAMESPACE}\b[\w:]*)"
_QUALIFIED = rf"(?P<name>{_NAMESPACE}::[\w:]+)"
_PYTHON_NAME = r"PYBIND11_\w+|_?Py[A-Z_]\w*"
_MACRO = rf"(?P<name>(?:AT|C10|CAFFE|TORCH|THC)_?[A-Z]\w*|THC\w+|{_PYTHON_NAME})"
_NO_CASTER = " as an argument or result of pybind11"
_SOME_OF_PYBIND11 = "pybind11 with these types"
_OF_PYTHON = re.compile(rf"<pybind11/|pybind11\b|{_PYTHON_NAME}|.*{_NO_CASTER}")
_OVERLOAD = " with these arguments"

# The words of gcc and of nvcc, once all their quotation marks are made alike.
_MESSAGES = [
    (r"static assertion failed.*the bridge lacks (?P<name><\S+>)", ""),  # From a placeholder.
    (r"static assertion failed.*the bridge lacks (?P<name>pybind11's [\w ]+)", ""),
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
    (r"incomplete type.*'(?:struct )?(?P<name>_?Py[A-Z_]\w*)'", ""),
    (r"'(?P<name>_?Py[A-Z_]\w*) \w+' has (?:initializer but )?incomplete type", ""),
    (r"pybind11::[\w:]*no_caster_for<(?P<name>[^']*?) ?>'(?! \(aka)", _NO_CASTER),
    (r"hubkernels::python::bound_by_torch<(?P<name>[^']*?) ?>'(?! \(aka)", " as torch's own Python class"),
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

_TORCH_HEADER = r"(?:ATen|c10|THC?|caffe2|torch|pybind11)/\S+"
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
            details = list(takewhile(_is_detail, islice(lines, index + 1, None)))
            gap = _header_gap(error, includers) or _name_gap(error, details, instantiation)
            if gap and not any(_repeats(gap, known) for known in gaps):
                gaps.append(gap)
    return [replace(gap, needs_python=bool(_OF_PYTHON.match(gap.name))) for gap in gaps]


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
        lines = [
            f"#include <{_nearest_header(name)}>",
            f"#line {gap.line} {json.dumps(gap.file, ensure_ascii=False)}",
            f"static_assert(false, {json.dumps(f'the bridge lacks {gap.name}')});\n",
        ]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines), "utf-8")
        is_any_new = True
    return is_any_new


def _is_detail(line: str) -> bool:
    return line.startswith(" ") or "): note #" in line


def _repeats(gap: Gap, known: Gap) -> bool:
    return (gap.file, gap.line) == (known.file, known.line) and gap.name in (known.name, _SOME_OF_PYBIND11)


def _nearest_header(name: str) -> str:
    if name.startswith("pybind11/"):
        return "pybind11/pybind11.h"
    if name.startswith("torch/"):
        return "hubkernels/torch.h"
    return "hubkernels/cuda/context.h" if "cuda" in name.lower() else "hubkernels/aten.h"


def _header_gap(error: re.Match[str], includers: list[Place]) -> Gap | None:
    if includers and (lacking := re.match(r"#error 'the bridge lacks (<\S+>)", error["message"])):
        return Gap(lacking[1], *includers[0])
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
    source = details[0] if details else ""
    name = _name_in(error["message"], source) or _pybind11_in(error, source)
    if name and name.startswith("pybind11::") and "hubkernels/pybind/" in error["file"]:
        name = _SOME_OF_PYBIND11  # The source has not written this name.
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
            return _as_documented("::".join(filter(None, parts))) + suffix

    # For the remaining errors the compiler leaves out the name or its namespace, but quotes the source.
    if called := re.match(r"no matching function for call to '(\w+)[(<]", message):
        pattern, suffix = rf"\b(?:at|torch)::{called[1]}\b", _OVERLOAD
    elif message.startswith("too many arguments in function call"):
        pattern, suffix = r"\b(?:at|torch)::\w+(?=\()", _OVERLOAD
    elif "must be a class or namespace name" in message:
        pattern, suffix = r"\b(?:at|c10|torch|pybind11|py)::\w+(?=::)", ""
    else:
        return None
    found = re.search(pattern, source)
    return _as_documented(found[0]) + suffix if found else None


def _pybind11_in(error: re.Match[str], source: str) -> str | None:
    """The stand-ins for pybind11 can fail in more ways than there are patterns."""
    if macro := re.match(r"[\s\d|]*(PYBIND11_(?!MODULE)\w+)", source):
        return macro[1]
    if "hubkernels/pybind/" in error["file"] or "pybind11::bridged::" in error["message"]:
        return _SOME_OF_PYBIND11
    return None


def _as_documented(name: str) -> str:
    return re.sub(r"^py::", "pybind11::", name.replace("::bridged", ""))


def _place(match: re.Match[str]) -> Place:
    return match["file"], int(match["line"] or match["nvcc_line"])
