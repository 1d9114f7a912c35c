"""Finds the lines of an app that install or compile something each time it starts. It runs none of them."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from hubkernels.redaction import without_secrets
from hubkernels.sources.python_calls import Call, parse_python
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.imports import Import, Imports, imports_in, read_imports, script_nodes

UNKNOWN = "..."  # Stands for a part of a command that the app computes.

_APP_FOLDER = "/home/user/app/"  # Where a Space's files are when it runs.
_RUNS_COMMAND = re.compile(
    r"(?i)system|popen|call|check_output|getoutput|(^|_)(run|sh|shell|cmd|command|exec)"
)
_PREFIX = re.compile(r"((\w+=(\"[^\"]*\"|'[^']*'|\S*)|sudo|env|uv|\.\.\.|\S*python[0-9.]*|-m|-u)\s+)*")
_TOOLKIT = re.compile(r"cuda_[0-9][\w.]*linux\.run|\binstall\b.*\b(cuda-?toolkit|cuda-nvcc)|\s--toolkit\b")
_PIP_OPTIONS_WITH_VALUE = (
    *("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-t", "--target", "--trusted-host"),
    *("-c", "--constraint", "-C", "--config-settings", "--no-binary", "--only-binary", "--upgrade-strategy"),
)
_LOADERS = ("load", "load_inline")
_BUILD_GOALS = ("all", "bdist_wheel", "build", "build_ext", "clean", "develop", "install")
# These give their argument back, as far as it names a file.
_SAME_PATH = ("str", "fspath", "abspath", "realpath", "normpath", "quote")


@dataclass(frozen=True)
class StartupLine:
    file: str
    number: int
    command: str
    # "pip" installs its targets, "build" compiles the folder that is its target, "load" is torch's
    # cpp_extension, and "toolkit" fetches or installs CUDA.
    kind: Literal["pip", "build", "load", "toolkit"]
    targets: tuple[str, ...] = ()  # Names and URLs as they are written, and folders as absolute paths.
    is_part: bool = False  # The app's command has other steps, and `command` is only this one.
    is_guarded: bool = False  # The app goes on if it fails.
    call: Call | None = None  # That of a "load".

    @property
    def scope(self) -> str:
        return " (only this step: the command has others)" if self.is_part else ""

    @property
    def label(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass
class App:
    file: str
    reached: Imports  # What the app imports, directly or through the Space's other files.
    lines: list[StartupLine] = field(default_factory=list)
    # Those of all the Space's files, since an app can also import by a name that it computes.
    imports: list[Import] = field(default_factory=list)
    unread: dict[str, Exception] = field(default_factory=dict)

    @cached_property
    def running(self) -> list[StartupLine]:
        """A file that nothing imports may be a leftover of the project that the Space was copied from."""
        used = {part for each in self.imports for part in (*each.module.split("."), *each.names)}
        stems = {line: Path(line.file.removesuffix("/__init__.py")).stem for line in self.lines}
        return [line for line in self.lines if line.file == self.file or stems[line] in used]


def read_app(checkout: Checkout, packages: Sequence[Path]) -> App:
    """Reads the Space's Python, but of `packages`, which are installed, only what runs in place."""
    app = App(checkout.app_file, read_imports(checkout))
    in_place = {
        file for _, place in app.reached.inside for file in (Path(f"{place}.py"), place / "__init__.py")
    }
    for folder, names in checkout.walk():
        is_installed = any(folder.is_relative_to(each) for each in packages if each != checkout.folder)
        for file in (folder / name for name in names if name.endswith(".py") and name != "setup.py"):
            if file.is_file() and (file in in_place or not is_installed):
                _read_file(checkout, file, app)
    return app


def _read_file(checkout: Checkout, file: Path, app: App) -> None:
    name = checkout.relative(file)
    try:
        tree = parse_python(file)
    except (OSError, SyntaxError, ValueError) as error:
        app.unread[name] = error
        return

    assigned, timings = _assignments(tree, name), dict(script_nodes(tree))
    app.imports += imports_in(timings.items(), name)
    loaders = set()
    for node in timings:
        if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("cpp_extension"):
            loaders |= {each.asname or each.name for each in node.names if each.name in _LOADERS}
            loaders |= set(_LOADERS) if node.names[0].name == "*" else set()
        elif isinstance(node, ast.alias) and node.name.endswith("cpp_extension") and node.asname:
            loaders |= {f"{node.asname}.{each}" for each in _LOADERS}

    calls = sorted((node for node in timings if isinstance(node, ast.Call)), key=lambda node: node.lineno)
    folder = checkout.folder
    for call in calls:
        function = _dotted_name(call.func)
        if function in loaders or function.endswith(("cpp_extension.load", "cpp_extension.load_inline")):
            line = StartupLine(name, call.lineno, f"{function}(...)", "load", call=Call(file, tree, call))
            app.lines.append(replace(line, is_guarded=timings[call].is_guarded))
        elif function == "os.chdir" and call.args:
            folder = _resolve(_text(call.args[0], assigned), folder, checkout)
        elif command := _command(call, function, assigned):
            cwd = [_text(each.value, assigned) for each in call.keywords if each.arg == "cwd"]
            start = _resolve(cwd[0], folder, checkout) if cwd else folder
            steps = list(_steps(command, start, checkout))
            for kind, targets, text in steps:
                shown = " ".join(without_secrets(text if steps[1:] else command).split())[:120]
                if kind:
                    app.lines.append(
                        StartupLine(name, call.lineno, shown, kind, tuple(targets), bool(steps[1:]))
                    )


def paths_in(node: ast.expr | None, call: Call, checkout: Checkout) -> list[Path]:
    """Those of a list that a call of the app takes. A part that the app computes becomes UNKNOWN."""
    assigned = _assignments(call.tree, checkout.relative(call.file))
    node = assigned.get(node.id, node) if isinstance(node, ast.Name) else node
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node] if node else []
    return [_resolve(_text(each, assigned), checkout.folder, checkout) for each in items]


def _assignments(tree: ast.Module, file: str) -> dict[str, ast.expr]:
    assigned: dict[str, ast.expr] = {"__file__": ast.Constant(_APP_FOLDER + file)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            # A name that gets several values could have any of them at a call.
            is_new = node.targets[0].id not in assigned
            assigned[node.targets[0].id] = node.value if is_new else ast.Constant(UNKNOWN)
    return assigned


def _command(call: ast.Call, function: str, assigned: dict[str, ast.expr]) -> str:
    """What a call hands to a shell or to pip. Empty if it is another kind of call."""
    arguments = call.args or [each.value for each in call.keywords if each.arg == "args"]
    if arguments and function in ("pip.main", "pip._internal.main"):
        return f"pip {_text(arguments[0], assigned)}"
    if arguments and _RUNS_COMMAND.search(function.rpartition(".")[2]):
        return _text(arguments[0], assigned)
    return ""


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.expr, assigned: dict[str, ast.expr], depth: int = 0) -> str:
    """The command or path that an expression gives, as far as it is written out."""
    if depth > 8:
        return UNKNOWN

    def joined(separator: str, parts: Sequence[ast.expr]) -> str:
        return separator.join(_text(part, assigned, depth + 1) for part in parts[:40])[:4000]

    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name) if name in assigned:
            return joined("", [assigned[name]])
        case ast.FormattedValue(value=value) | ast.Starred(value=value):
            return joined("", [value])
        case ast.JoinedStr(values=parts):
            return joined("", parts)
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return joined(" ", parts)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return joined(" " if isinstance(right, ast.List) else "", [left, right])
        case ast.BinOp(left=left, op=ast.Mod()):
            return joined("", [left]).replace("%s", UNKNOWN)
        case ast.Call(func=ast.Attribute(attr="split", value=value), args=arguments):
            return joined("", arguments[:1] if _dotted_name(value) == "shlex" else [value])
        case ast.Call(func=ast.Attribute(attr="format", value=value), args=arguments):
            text = joined("", [value])
            for argument in arguments:
                text = text.replace("{}", joined("", [argument]), 1)
            return re.sub(r"\{\w*\}", UNKNOWN, text)
        case ast.Call(func=ast.Attribute(attr="join", value=ast.Constant(value=" ")), args=[words]):
            return joined("", [words])
    pieces, is_parent = _path_parts(node)
    path = joined("/", pieces)
    if not pieces or (is_parent and UNKNOWN in path):
        return UNKNOWN
    return path.rpartition("/")[0] if is_parent else path


def _path_parts(node: ast.expr) -> tuple[Sequence[ast.expr], bool]:
    """What os.path or pathlib joins in an expression, and whether it then takes the folder of that."""
    match node:
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            return [left, right], False
        case ast.Attribute(attr="parent", value=value):
            return [value], True
        case ast.Call(func=ast.Attribute(attr="resolve" | "absolute" | "as_posix", value=value)):
            return [value], False
        case ast.Call(func=function, args=arguments):
            name = _dotted_name(function)
            last = name.rpartition(".")[2]
            if name in ("os.getcwd", "Path.cwd"):
                return [ast.Constant(".")], False
            if name.endswith("path.join") or last in ("Path", "dirname", *_SAME_PATH):
                return arguments, last == "dirname"
    return [], False


# A command's kind, which is None if it installs nothing, its targets and its text.
Step = tuple[Literal["pip", "build", "toolkit"] | None, list[str], str]


def _steps(command: str, folder: Path, checkout: Checkout, in_script: bool = False) -> Iterator[Step]:
    for part in re.split(r"&&|\|\||[;\n]|\s[&|]\s", command.replace("\\\n", " ")):
        part = part.strip()
        words = [word.strip("'\"") for word in _PREFIX.sub("", part, count=1).split()]
        if not words or part.startswith(("#", "export ", "set -")):
            continue
        program = words[0].rpartition("/")[2]
        scripts = [_resolve(word, folder, checkout) for word in words[:2] if word.endswith(".sh")]
        if program == "echo":
            yield from [(None, [], part)] if ">" in part else []
        elif _TOOLKIT.search(part):
            yield "toolkit", [], part
        elif program == "cd" and words[1:]:
            folder = _resolve(words[1], folder, checkout)
        elif re.fullmatch(r"pip[0-9.]*", program) and "install" in words:
            yield "pip", _pip_targets(words[words.index("install") + 1 :], folder, checkout), part
        elif program in ("setup.py", "nvcc", "make", "cmake", "ninja"):
            built = _resolve(words[0], folder, checkout).parent if program == "setup.py" else folder
            # A wheel does not stand in for a goal such as `make weights`, or for a file that nvcc compiles.
            goals = [word for word in words[1:] if re.fullmatch(r"[A-Za-z][\w./-]*", word)]
            yield "build", [str(built), *[UNKNOWN] * any(goal not in _BUILD_GOALS for goal in goals)], part
        elif not in_script and scripts and _is_own_file(scripts[0], checkout):
            yield from _steps(scripts[0].read_text(errors="replace"), folder, checkout, in_script=True)
        else:
            yield None, [], part


def _is_own_file(path: Path, checkout: Checkout) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(checkout.folder) and os.path.isfile(path)  # noqa: PTH113 (It never raises.)


def _pip_targets(words: list[str], folder: Path, checkout: Checkout) -> list[str]:
    targets = []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith(("|", ">", "2>", "#")):
            break
        if before in ("-r", "--requirement") or re.match(r"-[re].|--(requirement|editable)=", word):
            word = UNKNOWN
        if word.startswith("-") or before in _PIP_OPTIONS_WITH_VALUE:
            continue
        is_path = "://" not in word and (re.search(r"/|^\.|\.whl$", word) or before == "-e")
        if is_path and UNKNOWN not in word:
            path, bracket, extras = word.partition("[")
            word = f"{_resolve(path, folder, checkout)}{bracket}{extras}"
        targets.append(without_secrets(word, is_users_own=True))
    return targets or [UNKNOWN]


def _resolve(path: str, folder: Path, checkout: Checkout) -> Path:
    if f"{path}/".startswith(_APP_FOLDER):
        folder, path = checkout.folder, f"{path}/".removeprefix(_APP_FOLDER)
    return Path(os.path.normpath(folder / path))
