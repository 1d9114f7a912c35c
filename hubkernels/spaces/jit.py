"""For a call of `cpp_extension.load` or `load_inline`: the command that builds it ahead, and the new line."""

import ast
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from hubkernels.errors import HubkernelsError
from hubkernels.sources.python_calls import Call, calls_in
from hubkernels.sources.runtime import Runtime
from hubkernels.sources.source_files import SOURCE_SUFFIXES, open_files
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.startup import paths_in

# In the order of their positions in the call, like `extra_include_paths` after them.
_FLAGS = {"extra_cflags": "--cxx-flags", "extra_cuda_cflags": "--cuda-flags", "extra_ldflags": "--link-flags"}


def ways_out(call: Call, checkout: Checkout, runtime: Runtime | None) -> Iterator[tuple[str, str]]:
    """Each line to change, with what to do. There is none if the call is in a helper that nothing uses."""
    is_inline = ast.unparse(call.node.func).endswith("load_inline") or bool(call.argument("cpp_sources"))
    calls = [call]
    helper = _function_around(call)
    if helper and not is_inline and not _source_names(call):
        # A helper such as StyleGAN's get_plugin is given the sources by its callers.
        files = [folder / name for folder, names in checkout.walk() for name in names if name.endswith(".py")]
        users = [each for each in files if each.is_file() and helper.name.encode() in each.read_bytes()]
        callers = [each for user in users for each in calls_in(user, helper.name)]
        named = [each for each in callers if _source_names(each)]
        is_unused = not callers and bool(helper.args.args) and not helper.decorator_list
        calls = named if is_unused or (named and named == callers) else [*named, call]
    for each in calls:
        label = f"{checkout.relative(each.file)}:{each.node.lineno}"
        steps = _inline_steps(each, checkout, runtime) if is_inline else _steps(each, checkout, runtime)
        yield (
            label,
            f"`{ast.unparse(each.node.func)}(...)` compiles at run time, and a Space has no nvcc. {steps}",
        )


def _source_names(call: Call) -> list[str]:
    given = [*call.node.args, *(each.value for each in call.node.keywords if "header" not in str(each.arg))]
    texts = [text for each in given for text in call.texts(each)]
    return [text for text in texts if text.endswith(SOURCE_SUFFIXES) and "\n" not in text]


def _steps(call: Call, checkout: Checkout, runtime: Runtime | None) -> str:
    found = [_files_named(name, call, checkout) for name in _source_names(call)]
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


def _module_name(call: Call, default: str, checkout: Checkout) -> str:
    """The call's own, which also names its operators, unless another module would hide it."""
    given = call.literal("name", 0)
    name = given if isinstance(given, str) and given.isidentifier() else default
    is_own = (checkout.folder / name).exists() or (checkout.folder / f"{name}.py").exists()
    lines = checkout.requirements.lines_of(canonicalize_name(name), checkout.python)
    is_taken = is_own or name in sys.stdlib_module_names or any(each.wanted.kind == "index" for each in lines)
    return f"{name}_ext" if is_taken else name


def _inline_steps(call: Call, checkout: Checkout, runtime: Runtime | None) -> str:
    module = _module_name(call, "inline_ext", checkout)
    files, steps = [f"{module}.cpp"], f"Save its `cpp_sources` as {module}.cpp"
    functions = call.argument("functions", 3)
    names = call.texts(ast.List(functions.keys) if isinstance(functions, ast.Dict) else functions)  # type: ignore[arg-type]
    if names:
        bindings = " ".join(f'm.def("{each}", &{each});' for each in names)
        steps += f", and end that file with `PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings} }}`"
    if call.literal("cuda_sources", 2, computed=True):
        files.append(f"{module}.cu")
        steps += f". Save its `cuda_sources` as {module}.cu"
    return f"{steps}. Then {_build(files, module, call, 4, checkout, runtime)}"


def _build(
    words: list[str], module: str, call: Call, first: int, checkout: Checkout, runtime: Runtime | None
) -> str:
    """`first` is the position of the call's first list of flags."""
    command, computed = ["hubkernels", "wheel", *words], []
    for position, (keyword, flag) in enumerate(_FLAGS.items(), first):
        flags = call.literal(keyword, position, computed=True)
        if flags and isinstance(flags, list | tuple):
            command.append(f"{flag}={' '.join(flags)}")
        elif flags:
            computed.append(f"`{keyword}` as {flag}")
    for folder in paths_in(call.argument("extra_include_paths", first + 3), call, checkout):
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


def _files_named(name: str, call: Call, checkout: Checkout) -> list[Path]:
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


def _function_around(call: Call) -> ast.FunctionDef | None:
    functions = (each for each in call.tree.body if isinstance(each, ast.FunctionDef))
    return next((each for each in functions if call.node in ast.walk(each)), None)
