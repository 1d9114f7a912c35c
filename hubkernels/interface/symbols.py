"""A variant's symbols.json: its public API, which `kernels describe-api` shows without importing it."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hubkernels.interface.model import LAYER_FLAGS, Interface
from hubkernels.interface.reading import interface_of
from hubkernels.interface.signatures import schema_parameters
from hubkernels.release.folder import SYMBOLS_FILE, VariantFolder

_STRING = r'"((?:[^"\\\n]|\\.)*)"'
# A string, a comment, a character literal, or any other character that is not blank.
_TOKEN = re.compile(rf"""{_STRING}|//[^\n]*|/\*.*?\*/|'(?:[^'\\\n]|\\.)'|[^\s\\]""", re.DOTALL)
_SCHEMA = re.compile(r"([\w.]+)(\(.*\) ?-> ?\S.*)")


def write_symbols(variant: Path, native_sources: Iterable[bytes]) -> None:
    """Call it before the digest is taken. The C++ and CUDA sources give the operators' schemas."""
    if (variant / SYMBOLS_FILE).exists():  # The package has its own.
        return
    try:
        interface = interface_of(VariantFolder(variant))
    except SyntaxError:  # `check` reports it.
        return
    has_operators = any(symbol.operator for symbol in interface.symbols.values())
    schemas = find_schemas(native_sources) if has_operators else {}
    functions, layers = [], []
    for name, symbol in interface.symbols.items():
        if symbol.kind == "layer":
            flags = {flag: flag in symbol.abilities for flag in LAYER_FLAGS}
            layers.append({"name": name.removeprefix("layers."), "attributes": flags})
        elif symbol.kind == "function":
            schema = {"schema": schemas[symbol.operator]} if symbol.operator in schemas else {}
            functions.append({"name": name, **schema})
    document = {"schema_version": 1, "functions": functions, "layers": layers}
    (variant / SYMBOLS_FILE).write_text(json.dumps(document, indent=2) + "\n")


def with_schemas(interface: Interface, folder: VariantFolder) -> Interface:
    """Adds the schemas that the variant's symbols.json has. Another builder's has none."""
    symbols, members = dict(interface.symbols), dict(interface.members)
    try:
        for function in json.loads(folder.read(SYMBOLS_FILE) or b"")["functions"]:
            if (name := function["name"]) in symbols and "schema" in function:
                symbols[name] = replace(symbols[name], schema=str(function["schema"]))
                members[name] = replace(members[name], parameters=schema_parameters(symbols[name].schema))
    except (ValueError, LookupError, TypeError):
        return interface
    return replace(interface, symbols=symbols, members=members)


def find_schemas(sources: Iterable[bytes]) -> dict[str, str]:
    """By operator, such as "relu": "(Tensor x) -> Tensor". One that is put together at run time is missed."""
    schemas: dict[str, str] = {}
    ambiguous = set()
    for source in sources:
        if b"def" not in source:
            continue
        for text in _strings(source.decode(errors="replace")):
            match = _SCHEMA.fullmatch(" ".join(text.split()))
            if match and schemas.setdefault(match[1], match[2]) != match[2]:
                ambiguous.add(match[1])  # The preprocessor chooses between them.
    return {name: schema for name, schema in schemas.items() if name not in ambiguous}


def _strings(source: str) -> list[str]:
    """The string literals of C++ code, with adjacent ones joined as the compiler joins them."""
    strings = [""]
    for token in _TOKEN.finditer(source):
        if token[1] is not None:
            strings[-1] += token[1].replace('\\"', '"').replace("\\\n", "")
        elif strings[-1] and not token[0].startswith(("//", "/*")):
            strings.append("")
    return strings
