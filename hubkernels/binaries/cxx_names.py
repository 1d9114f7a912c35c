"""Just enough of C++'s name mangling to tell whose a symbol is."""

import re

TORCH_NAMESPACES = {"at", "c10", "c10d", "caffe2", "torch"}

# A vtable, type info, guard, thunk or local static; then the start of a nested name and its qualifiers.
_START = re.compile(r"_Z(?:T[VTISHW]|G[VR]|T[hv][n0-9_]+_)?Z*(?P<nested>N[rVK]*[RO]?)?(?P<std>S[tabsiod])?L?")
_LENGTH = re.compile(r"[0-9]{1,5}")


def qualified_name(symbol: str) -> list[str]:
    """The names before any template or function argument: ["at", "empty"]. A C symbol has none."""
    start = _START.match(symbol)
    if not start:
        return []
    names, position = ["std"] if start["std"] else [], start.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        names.append(symbol[length.end() : position])
        if not start["nested"]:
            break
    return names


def namespace_of(symbol: str) -> str:
    return next(iter(qualified_name(symbol)), "")


def is_torchs_cxx(symbol: str) -> bool:
    """These change with every release of torch. Those of libtorch_python lie in no namespace."""
    return namespace_of(symbol) in TORCH_NAMESPACES or bool(re.match(r"(_Z\d+)?TH[PC]", symbol))


def readable(symbol: str) -> str:
    names = qualified_name(symbol)
    return f"{'::'.join(names)} ({symbol})" if names else symbol
