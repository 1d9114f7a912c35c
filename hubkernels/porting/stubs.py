"""What a wheel's binaries offer, found by loading them: type stubs of each module, and torch operators."""

import ast
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hubkernels.interface.syntax import parse
from hubkernels.progress import Progress
from hubkernels.release.layout import files_below
from hubkernels.targets.extension import Target
from hubkernels.wheel.environment import install_base
from hubkernels.wheel.trial import Module, importer, python_modules

_REGISTERS = re.compile(r"torch\.library|custom_op|triton_op")
_AS_TORCHS = re.compile(
    r"_\w+|aten|c10d\w*|debug\w*|export|flex_lib|fsdp|inductor\w*|mkl\w*|onnx\w*|prims?|quantiz\w+|rngprims"
    r"|streams|symm_mem|triton"
)


@dataclass(frozen=True)
class CompiledApi:
    stubs: dict[str, dict[str, bytes]]  # For each module, its .pyi files by their paths from its folder.
    operators: list[str]  # The schemas that importing the package adds to torch.ops.


def read_compiled_api(
    wheel: Path, binaries: Mapping[str, str], others: list[Module], target: Target, progress: Progress
) -> CompiledApi:
    """`binaries` are paths in the unpacked `wheel`, by module. The `others` may register operators too."""
    progress.activity("Reading the compiled functions")
    stubs, operators = {}, set[str]()

    def described(modules: list[Module], subject: str) -> dict[str, bytes]:
        with TemporaryDirectory(prefix="hubkernels-") as out:
            for failure in attempt(modules, target.cuda, None, describe=out):
                progress.note(
                    f"warning: the card and the version guard may lack parts of {subject}: {failure}"
                )
            files = {name: file.read_bytes() for name, file in files_below(Path(out)).items()}
        operators.update(json.loads(files.pop("operators.json", b"[]")))
        return files

    with importer(wheel, target, install_base(target, progress), uses_torch=True) as attempt:
        for module, path in binaries.items():
            files = described([(module.rpartition(".")[2], path)], module)
            stubs[module] = {name: _as_python_source(stub) for name, stub in files.items()}
        described(others, "the operators")
    return CompiledApi(stubs, sorted(each for each in operators if not _is_torchs(each, wheel)))


def sources_of_operators(wheel: Path, tops: Collection[str], libraries: Collection[str]) -> list[Module]:
    """What to load of these top-level modules so that all their operators are registered.

    `libraries` are the paths of the binaries that are no modules.
    """
    modules: list[Module] = []
    for name, text in python_modules(wheel):
        if name in tops or (name.partition(".")[0] in tops and _REGISTERS.search(text)):
            modules.append((name, None))
    return modules + [("", path) for path in libraries]


def _is_torchs(schema: str, wheel: Path) -> bool:
    """A package can make torch import parts of itself, which have operators too, under names like its own."""
    namespace, name = re.split(r"::|[.(]", schema)[:2]
    if not _AS_TORCHS.fullmatch(namespace):
        return False
    contents = (file.read_bytes() for file in files_below(wheel).values() if file.suffix in (".py", ".so"))
    return not any(namespace.encode() in each and name.encode() in each for each in contents)


def _as_python_source(stub: bytes) -> bytes:
    """Says what a Python file would say of the same API, since that is what the card and the guard read."""
    stub = re.sub(
        rb"typing\.Supports(Int|Float)\b( \| typing\.SupportsIndex)?", lambda each: each[1].lower(), stub
    )
    tree = parse(stub)
    for node in ast.walk(tree):
        if isinstance(node, ast.arguments):  # pybind11 shows `arg0` for no name, but takes no such keyword.
            unnamed = [place for place, each in enumerate(node.args) if re.fullmatch(r"arg\d+", each.arg)]
            count = max(unnamed, default=-1) + 1
            node.posonlyargs, node.args = node.posonlyargs + node.args[:count], node.args[count:]
        elif isinstance(node, ast.Module | ast.ClassDef):
            node.body += map(_implementation, _overloaded(node.body).values())
    return f"{ast.unparse(tree)}\n".encode()


def _overloaded(body: list[ast.stmt]) -> dict[str, ast.FunctionDef]:
    functions = [each for each in reversed(body) if isinstance(each, ast.FunctionDef)]
    return {
        each.name: each for each in functions if "typing.overload" in map(ast.unparse, each.decorator_list)
    }


def _implementation(first: ast.FunctionDef) -> ast.stmt:
    """Overloads count only if a plain definition follows them."""
    (definition,) = ast.parse(f"def {first.name}(*args, **kwargs): ...").body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = first.body
    definition.decorator_list = [
        each for each in first.decorator_list if ast.unparse(each) != "typing.overload"
    ]
    return definition
