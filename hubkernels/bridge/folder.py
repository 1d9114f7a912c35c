"""The bridge's include folder: our own headers, and a small one in the place of each of torch's."""

import hashlib
from functools import cache
from pathlib import Path

import tomli

from hubkernels.bridge.operators import operator_headers

OLDEST_TORCH = "2.10"
"""A bridged binary loads in this release and every later one."""

COMPILE_FLAGS = (
    "-DTORCH_TARGET_VERSION=0x020a000000000000",
    "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
    *("-include", "hubkernels/forward.h"),
)
"""For gcc and nvcc. With the first, a header of torch that we do not stand in for refuses to compile."""

LINK_FLAGS = ("-ldl",)

_HERE = Path(__file__).parent
_BORROWING = """\
#pragma push_macro("TORCH_TARGET_VERSION")
#undef TORCH_TARGET_VERSION
#include_next <{name}>
#pragma pop_macro("TORCH_TARGET_VERSION")
{after}
"""
_ON_THE_LIMITED_API = "#ifdef Py_LIMITED_API\n{ours}\n#else\n{real}#endif\n"


@cache
def headers() -> dict[str, str]:
    """The text of each header, by the name that a source includes it with."""
    texts = operator_headers()
    for path in sorted((_HERE / "include").rglob("*.h")):
        texts[path.relative_to(_HERE / "include").as_posix()] = path.read_text("utf-8")

    table = tomli.loads((_HERE / "stand_ins.toml").read_text("utf-8"))
    for name in table["borrowed"].split():
        texts[name] = _BORROWING.format(name=name, after=table["after"].get(name, ""))
    stand_ins = {name: ours for ours, names in table["limited_api"].items() for name in names.split()}
    for name in filter(lambda name: name.startswith("pybind11/"), texts):
        line = f"#include <{stand_ins[name]}>" if name in stand_ins else f'#error "the bridge lacks <{name}>"'
        texts[name] = _ON_THE_LIMITED_API.format(ours=line, real=texts[name])
    for ours, names in table["replaced"].items():
        for name in names.split():
            texts[name] = f"#include <{ours}>\n"

    for operator in table["operators_by_hand"].split():
        texts[f"ATen/ops/{operator}.h"] = "#include <hubkernels/aten.h>\n"

    for name in texts:
        if name in table["with_stdlib"].split() or name.startswith("ATen/ops/"):
            texts[name] += "#include <stdlib.h>\n"
    return texts


def write_headers(folder: Path) -> None:
    """Makes `folder` the include folder. It must come before torch's stable-ABI headers, also with -I."""
    for name, text in headers().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


@cache
def digest() -> str:
    """Changes whenever a header or a flag does. It reads their sources, which is quicker than making them."""
    names = ("folder.py", "operators.py", "operators.txt", "stand_ins.toml")
    sources = [*(_HERE / name for name in names), *sorted((_HERE / "include").rglob("*.h"))]
    contents = [(path.relative_to(_HERE).as_posix(), path.read_bytes()) for path in sources]
    return hashlib.sha256(repr(contents).encode()).hexdigest()
