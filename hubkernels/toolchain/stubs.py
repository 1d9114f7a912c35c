"""Libraries to link against that hold no code, and above all a libstdc++ with only what manylinux_2_28 has.

Linking the compiler's own libstdc++ asks for symbol versions that old machines lack, and a static one crashes
in iostreams and regex beside torch's. So a binary takes the old symbols from the machine's library, by way of
this stub, and only the newer ones from libstdc++.a.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from hubkernels.binaries.elf import Symbol, read_library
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


def stub_sources(symbols: Iterable[Symbol]) -> tuple[str, str]:
    """The assembly and the version script of a library with these symbols, for any machine."""
    assembly = ['.section .note.GNU-stack,"",%progbits']
    versions = defaultdict(list)
    for name, version, kind, size, *_ in sorted(symbols, key=lambda symbol: symbol.name):
        assembly += [
            _SECTIONS[kind],
            ".balign 16",
            f".globl {name}",
            f".type {name},%{kind}",
            f".size {name},{size}",
            f"{name}: .zero {4 if kind == 'function' else size}",
        ]
        if version:
            versions[version].append(name)
    script = [f"{version} {{ {'; '.join(names)}; }};" for version, names in versions.items()]
    return "\n".join(assembly) + "\n", "\n".join(script or ["{ global: *; };"]) + "\n"


def manylinux_symbols(libstdcxx: Path) -> Iterable[Symbol]:
    """Each symbol in the newest of its versions that manylinux allows."""
    limits = read_data("manylinux")["symbol-versions"]
    allowed = []
    for symbol in read_library(libstdcxx).definitions:
        family, _, number = (symbol.version or "").rpartition("_")  # As in GLIBCXX_3.4.21.
        if family in limits and number[0].isdigit() and Version(number) <= Version(limits[family]):
            allowed.append((Version(number), symbol))
    allowed.sort(key=lambda pair: pair[0])
    return {symbol.name: symbol for _, symbol in allowed}.values()
