"""A libstdc++ to link against that has only what manylinux_2_28 has.

Linking the compiler's own asks for symbol versions that old machines lack, and a static one crashes in
iostreams and regex beside torch's. So a binary takes the old symbols from the machine's library, by way of
this stub, and only the newer ones from libstdc++.a.
"""

from collections import defaultdict
from pathlib import Path

import tomli
from elftools.elf.elffile import ELFFile

from hubkernels.paths import DATA

# Without this, code from gcc 13 on pulls in a private std::cout.
STREAMS_SHIM = """\
#include <ios>
namespace std {
__attribute__((visibility("hidden"))) void ios_base_library_init() {}
}
static std::ios_base::Init streams;
"""

_SECTIONS = {"STT_TLS": ('.section .tbss,"awT",%nobits', "tls_object"), "STT_OBJECT": (".bss", "object")}


def stub_sources(library: Path) -> tuple[str, str]:
    """The assembly and the version script of the stub of `library`."""
    assembly = ['.section .note.GNU-stack,"",%progbits']
    versions = defaultdict(list)
    for name, (version, kind, size) in sorted(_allowed_symbols(library).items()):
        section, type_ = _SECTIONS.get(kind, (".text", "function"))
        assembly += [
            section,
            ".balign 16",
            f".globl {name}",
            f".type {name},%{type_}",
            f".size {name},{size}",
        ]
        assembly.append(f"{name}: .zero {size if kind in _SECTIONS else 4}")
        versions[version].append(name)
    script = [f"{version} {{ {'; '.join(names)}; }};" for version, names in versions.items()]
    return "\n".join(assembly) + "\n", "\n".join(script) + "\n"


def _allowed_symbols(library: Path) -> dict[str, tuple[str, str, int]]:
    """Each symbol's newest allowed version, with its type and size."""
    limits = tomli.loads((DATA / "manylinux.toml").read_text())["symbol-versions"]
    found = []
    with library.open("rb") as file:
        elf = ELFFile(file)
        definitions, indices, symbols = (
            next(elf.iter_sections(kind)) for kind in ("SHT_GNU_verdef", "SHT_GNU_versym", "SHT_DYNSYM")
        )
        names = {entry["vd_ndx"]: next(aux).name for entry, aux in definitions.iter_versions()}  # type: ignore[attr-defined]
        for symbol, index in zip(symbols.iter_symbols(), indices.iter_symbols(), strict=True):  # type: ignore[attr-defined]
            if isinstance(symbol["st_shndx"], str) or isinstance(index["ndx"], str):
                continue  # Undefined, or the name of a version.
            version = names[index["ndx"] & 0x7FFF]
            family, _, number = version.rpartition("_")
            if family in limits and number[0].isdigit() and _numbers(number) <= _numbers(limits[family]):
                found.append(
                    (_numbers(number), symbol.name, (version, symbol["st_info"]["type"], symbol["st_size"]))
                )
    return {name: facts for _, name, facts in sorted(found)}


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
