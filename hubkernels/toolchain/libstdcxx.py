"""A libstdc++ to link against that has only what manylinux_2_28 has.

Linking the compiler's own asks for symbol versions that old machines lack, and a static one crashes in
iostreams and regex beside torch's. So a binary takes the old symbols from the machine's library, by way of
this stub, and only the newer ones from libstdc++.a.
"""

from collections import defaultdict
from pathlib import Path

from hubkernels.binaries.elf import Export, read_exports
from hubkernels.paths import read_data

# Without this, code from gcc 13 on pulls in a private std::cout.
STREAMS_SHIM = """\
#include <ios>
namespace std {
__attribute__((visibility("hidden"))) void ios_base_library_init() {}
}
static std::ios_base::Init streams;
"""

_SECTIONS = {"function": ".text", "object": ".bss", "tls_object": '.section .tbss,"awT",%nobits'}


def stub_sources(library: Path) -> tuple[str, str]:
    """The assembly and the version script of the stub of `library`."""
    assembly = ['.section .note.GNU-stack,"",%progbits']
    versions = defaultdict(list)
    for name, symbol in sorted(_allowed_symbols(library).items()):
        assembly += [
            _SECTIONS[symbol.kind],
            ".balign 16",
            f".globl {name}",
            f".type {name},%{symbol.kind}",
            f".size {name},{symbol.size}",
            f"{name}: .zero {4 if symbol.kind == 'function' else symbol.size}",
        ]
        versions[symbol.version].append(name)
    script = [f"{version} {{ {'; '.join(names)}; }};" for version, names in versions.items()]
    return "\n".join(assembly) + "\n", "\n".join(script) + "\n"


def _allowed_symbols(library: Path) -> dict[str, Export]:
    """Each symbol in the newest of its versions that manylinux allows."""
    limits = read_data("manylinux")["symbol-versions"]
    allowed = []
    for symbol in read_exports(library):
        family, _, number = (symbol.version or "").rpartition("_")  # As in GLIBCXX_3.4.21.
        if family in limits and number[0].isdigit() and _numbers(number) <= _numbers(limits[family]):
            allowed.append((_numbers(number), symbol))
    allowed.sort(key=lambda pair: pair[0])
    return {symbol.name: symbol for _, symbol in allowed}


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
