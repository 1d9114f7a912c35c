"""For a call of `cpp_extension.load` or `load_inline`: the command that builds it ahead, and the new line."""

import ast
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from hubkernels.errors import HubkernelsError
from hubkernels.sources.metadata import parse_python
from hubkernels.sources.runtime import Runtime
from hubkernels.sources.source_files import SOURCE_SUFFIXES, open_files
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.startup import StartupLine, paths_in

# In the order of their positions in the call, like `extra_include_paths` after them.
_FLAGS = {"extra_cflags": "--cxx-flags", "extra_cuda_cflags": "--cuda-flags", "extra_ldflags": "--link-flags"}


@dataclass(frozen=True)
class _Call:
    file: Path
    tree: ast.Module
    node: ast.Call

    def argument(self, name: str, position: int = 99) -> ast.expr | None:
        named = (each.value for each in self.node.keywords if each.arg == name)
        return next(named, self.node.args[position] if position < len(self.node.args) else None)

    def parts(self, node: ast.AST | None) -> list[ast.AST]:
        """All that an expression is made of, with what was assigned to its variables before the call."""
        found, settled = list(ast.walk(node)) if node else [], set[str]()
        waiting = [each for each in ast.walk(self.tree) if isinstance(each, ast.Assign | ast.AugAssign)]
        for assignment in sorted(waiting, key=lambda each: -each.lineno):
            target = assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target
            used = {each.id for each in found if isinstance(each, ast.Name)} - settled
            if assignment.lineno < self.node.lineno and isinstance(target, ast.Name) and target.id in used:
                found += ast.walk(assignment.value)
                if isinstance(assignment, ast.Assign):  # It has replaced any earlier value.
                    settled.add(target.id)
        used = {each.id for each in found if isinstance(each, ast.Name)}
        for each in ast.walk(self.tree):
            match each:
                case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "insert")) if name in used:
                    found += ast.walk(each)
        return found

    def literal(self, node: ast.expr | None) -> object:
        """Its value if the file spells that out, and nothing can have changed it. Otherwise `...`."""
        if isinstance(node, ast.Name):
            name, nodes = node.id, list(ast.walk(self.tree))
            uses = [each for each in nodes if isinstance(each, ast.Name) and each.id == name]
            assignments = (each for each in nodes if isinstance(each, ast.Assign))
            values = [each.value for each in assignments if each.targets[0] in uses]
            given = [*self.node.args, *(each.value for each in self.node.keywords)]
            node = values[0] if len(values) == 1 == len(set(uses) - set(given)) else node
        try:
            return node and ast.literal_eval(node)
        except ValueError:
            return ...

    def texts(self, node: ast.AST | None) -> list[str]:
        constants = (each.value for each in self.parts(node) if isinstance(each, ast.Constant))
        return [each for each in constants if isinstance(each, str)]

    @property
    def source_names(self) -> list[str]:
        given = [
            *self.node.args,
            *(each.value for each in self.node.keywords if "header" not in str(each.arg)),
        ]
        return [
            text
            for each in given
            for text in self.texts(each)
            if text.endswith(SOURCE_SUFFIXES) and "\n" not in text
        ]


def ways_out(line: StartupLine, checkout: Checkout, runtime: Runtime | None) -> Iterator[tuple[str, str]]:
    """Each line to change, with what to do. There is none if the call is in a helper that nothing uses."""
    file = checkout.folder / line.file
    function = line.command.partition("(")[0]
    call = next(each for each in _calls(file, function.rpartition(".")[2]) if each.node.lineno == line.number)
    is_inline = function.endswith("load_inline") or bool(call.argument("cpp_sources"))
    calls = [call]
    helper = _function_around(call)
    if helper and not is_inline and not call.source_names:
        # A helper such as StyleGAN's get_plugin is given the sources by its callers.
        files = [folder / name for folder, names in checkout.walk() for name in names if name.endswith(".py")]
        users = [each for each in files if each.is_file() and helper.name.encode() in each.read_bytes()]
        callers = [each for user in users for each in _calls(user, helper.name)]
        named = [each for each in callers if each.source_names]
        is_unused = not callers and bool(helper.args.args) and not helper.decorator_list
        calls = named if is_unused or (named and named == callers) else [*named, call]
    for each in calls:
        label = f"{checkout.relative(each.file)}:{each.node.lineno}"
        steps = _inline_steps(each, checkout, runtime) if is_inline else _steps(each, checkout, runtime)
        yield (
            label,
            f"`{ast.unparse(each.node.func)}(...)` compiles at run time, and a Space has no nvcc. {steps}",
        )


def _steps(call: _Call, checkout: Checkout, runtime: Runtime | None) -> str:
    found = [_files_named(name, call, checkout) for name in call.source_names]
    paths = sorted({file for group in found for file in group})
    with suppress(HubkernelsError):
        if all(found):
            files, words = open_files(paths), list(map(checkout.relative, paths))
            module = replace(files, chosen_name=_module_name(call, files.module, checkout)).module
            words += ["--name", module] if module != files.module else []
            return f"In the Space's folder, {_build(words, module, call, 2, checkout, runtime)}"
    module = _module_name(call, "MODULE", checkout)
    steps = _build(["FILES", "--name", module], module, call, 2, checkout, runtime)
    return f"With the call's sources as FILES, {steps}"


def _module_name(call: _Call, default: str, checkout: Checkout) -> str:
    """The call's own, which also names its operators, unless another module would hide it."""
    given = call.literal(call.argument("name", 0))
    name = given if isinstance(given, str) and given.isidentifier() else default
    is_own = (checkout.folder / name).exists() or (checkout.folder / f"{name}.py").exists()
    lines = checkout.requirements.lines_of(canonicalize_name(name), checkout.python)
    is_taken = is_own or name in sys.stdlib_module_names or any(each.wanted.kind == "index" for each in lines)
    return f"{name}_ext" if is_taken else name


def _inline_steps(call: _Call, checkout: Checkout, runtime: Runtime | None) -> str:
    module = _module_name(call, "inline_ext", checkout)
    files, steps = [f"{module}.cpp"], f"Save its `cpp_sources` as {module}.cpp"
    functions = call.argument("functions", 3)
    names = call.texts(ast.List(functions.keys) if isinstance(functions, ast.Dict) else functions)  # type: ignore[arg-type]
    if names:
        bindings = " ".join(f'm.def("{each}", &{each});' for each in names)
        steps += f", and end that file with `PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings} }}`"
    if call.literal(call.argument("cuda_sources", 2)):
        files.append(f"{module}.cu")
        steps += f". Save its `cuda_sources` as {module}.cu"
    return f"{steps}. Then {_build(files, module, call, 4, checkout, runtime)}"


def _build(
    words: list[str], module: str, call: _Call, first: int, checkout: Checkout, runtime: Runtime | None
) -> str:
    """`first` is the position of the call's first list of flags."""
    command, computed = ["hubkernels", "wheel", *words], []
    for position, (keyword, flag) in enumerate(_FLAGS.items(), first):
        flags = call.literal(call.argument(keyword, position))
        if flags and isinstance(flags, list | tuple):
            command.append(f"{flag}={' '.join(flags)}")
        elif flags:
            computed.append(f"`{keyword}` as {flag}")
    for folder in paths_in(call.argument("extra_include_paths", first + 3), call.tree, call.file, checkout):
        if folder.is_dir():
            command += ["--include", checkout.relative(folder)]
        else:
            computed.append("`extra_include_paths` as --include")
    if runtime:
        command += [word for each in runtime.hardware for word in ("--for", each.name)]
        command += ["--torch", str(runtime.torch)]
    command += ["--python", str(checkout.python), "--repo", "OWNER/NAME"]
    more = f", with the values of {' and '.join(dict.fromkeys(computed))}" if computed else ""
    return (
        f"run `{shlex.join(command)}`{more}. Add the lines that it prints to requirements.txt,"
        f' and replace the call with `__import__("{module}")`.'
    )


def _files_named(name: str, call: _Call, checkout: Checkout) -> list[Path]:
    """The app computes their folder, so those nearest to its file are taken. The name may be a pattern.

    There are none if two folders are equally near.
    """
    pattern = name.rpartition("../")[2].removeprefix("./").lstrip("/")
    matching = [
        folder / each for folder, names in checkout.walk() for each in names if (folder / each).match(pattern)
    ]

    def distance(file: Path) -> tuple[int, int]:
        parts = Path(os.path.relpath(file, call.file.parent)).parts
        return parts.count(".."), len(parts)

    least = min(map(distance, matching), default=None)
    nearest = [file for file in matching if distance(file) == least]
    return nearest if len({file.parent for file in nearest}) == 1 else []


def _calls(file: Path, name: str) -> Iterator[_Call]:
    with suppress(OSError, SyntaxError, ValueError):
        tree = parse_python(file)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name:
                yield _Call(file, tree, node)


def _function_around(call: _Call) -> ast.FunctionDef | None:
    functions = (each for each in call.tree.body if isinstance(each, ast.FunctionDef))
    return next((each for each in functions if call.node in ast.walk(each)), None)
