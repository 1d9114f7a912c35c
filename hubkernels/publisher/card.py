"""The kernel card: README.md of a release, the same for the same branch on any hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import yaml

from hubkernels.benchmark.report import BenchReport
from hubkernels.benchmark.table import markdown
from hubkernels.interface.model import LAYER_FLAGS, Interface, Symbol
from hubkernels.project.manifest import General
from hubkernels.project.notices import NOTICE
from hubkernels.publisher.ported import caveats, origin_of
from hubkernels.publisher.template import render
from hubkernels.release.card import as_text, split_front_matter
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import PLOT_FILE, is_benchmark_script
from hubkernels.release.ported import Ported
from hubkernels.release.runs_on import SUPPORT_HEADING, backend_name, framework_of, where_it_runs
from hubkernels.release.variant import Variant
from hubkernels.targets.gpus import known_gpus

OLDEST_CLIENT = "0.15"  # The first `kernels` that knows stable-ABI variants.
_LAST_FACT = "published with hubkernels"
_SECTIONS = {"function": "Functions", "layer": "Layers", "class": "Classes"}

# The Hub refuses a card whose licence is not in its own list. These are the ones for software.
_HUB_LICENSES = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0
    cc-by-4.0 cc-by-nc-4.0 cc-by-sa-4.0 cc0-1.0 epl-2.0 gpl-2.0 gpl-3.0 isc lgpl-2.1 lgpl-3.0 mit mpl-2.0
    ncsa other unknown unlicense zlib
"""


@dataclass(frozen=True)
class CardFacts:
    repo_id: str
    general: General
    interface: Interface
    variants: Sequence[VariantFolder]  # All that the branch will have.
    example: str
    benchmark: BenchReport | None = None
    paths: Sequence[str] = ()  # The release's files.
    signed: Sequence[str] = ()  # The names of the variants that have a signature.
    ported: Ported | None = None
    tested: str = ""  # For a ported package, the line that says what has run.


def write_card(facts: CardFacts, template: str | None = None) -> bytes:
    """The author's `template` if there is one. It gets our front matter only if it has none."""
    card = _generated(facts) if template is None else render(template, _variables(facts))
    if template is None or split_front_matter(card)[0] is None:
        front_matter = yaml.safe_dump(_front_matter(facts.general.license), sort_keys=False)
        card = f"---\n{front_matter}---\n\n{card}"
    return card.encode()


def card_before_build(template: str, repo_id: str, general: General) -> str:
    """The start of the author's card, up to its first variable that only a build can fill."""
    return render(template, _manifest_variables(repo_id, general), only_start=True)


def is_generated(card: bytes | None) -> bool:
    """Whether a README has the last line of a generated card. Only a record shows that it is unedited."""
    return re.search(rf"^- Version \d+, {_LAST_FACT}".encode(), card or b"", re.MULTILINE) is not None


def _generated(facts: CardFacts) -> str:
    """In the order of a visitor's questions: what is it, how do I call it, does it run here, is it fast?"""
    general, ported = facts.general, facts.ported or Ported()
    blocks = [
        f"# {general.name}",
        as_text(ported.summary or facts.interface.summary),
        "## Usage",
        _usage(facts),
        SUPPORT_HEADING,
        where_it_runs(facts.variants),
        facts.tested,
        *caveats(ported, facts.variants),
    ]
    if benchmark := _benchmark(facts):
        blocks += ["## Benchmark", benchmark]
    blocks.append(_api(facts.interface))
    if ported.operators:
        blocks += [
            "## Operators",
            "They are in `torch.ops` once the kernel is loaded.",
            _code("\n".join(ported.operators)),
        ]
    blocks += ["## Variants", "`kernels` downloads the one that fits the machine."]
    blocks += [_table(facts.variants), " ".join(_limits(facts.variants, facts.signed))]
    links = {"Source": general.source, "Upstream": general.upstream}
    about = [f"{title}: {as_text(url)}" for title, url in links.items() if url]
    about += filter(None, [origin_of(ported)])
    texts = [f", [{as_text(path)}]({quote(path)})" for path in sorted(facts.paths) if NOTICE.fullmatch(path)]
    about += [
        f"Licence: {as_text(general.license)}{''.join(texts)}",
        f"Version {general.version}, {_LAST_FACT}",
    ]
    blocks += ["## About", "\n".join(f"- {fact}" for fact in about)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _manifest_variables(repo_id: str, general: General) -> dict[str, object]:
    return {
        "repo_id": repo_id,
        "name": general.name,
        "version": general.version,
        "license": " ".join(general.license.lower().split()),
        "upstream": general.upstream or "",
        "source": general.source or "",
    }


def _variables(facts: CardFacts) -> dict[str, object]:
    symbols = facts.interface.symbols
    # Upstream lists every export. Its usual card calls the first, so the true functions lead.
    exports = [name for name in symbols if name.partition(".")[0] != "layers"]
    exports.sort(key=lambda name: symbols[name].kind != "function")
    return {
        **_manifest_variables(facts.repo_id, facts.general),
        "functions": exports,
        "layers": [name.removeprefix("layers.") for name in symbols if symbols[name].kind == "layer"],
        "has_benchmark": any(map(is_benchmark_script, facts.paths)),
        # The parts of the generated card, as Markdown. Upstream's builder lacks them.
        "summary": as_text(facts.interface.summary),
        "usage": _usage(facts),
        "runs_on": where_it_runs(facts.variants),
        "benchmark": _benchmark(facts),
        "api": _api(facts.interface),
        "variants": _table(facts.variants),
    }


def _usage(facts: CardFacts) -> str:
    return f'After `pip install "kernels>={OLDEST_CLIENT}"`, with no compiler:\n\n{_code(facts.example)}'


def _benchmark(facts: CardFacts) -> str:
    blocks = []
    if facts.benchmark:
        blocks += [f"![The times of the tables below]({PLOT_FILE})", markdown(facts.benchmark).strip()]
    if any(map(is_benchmark_script, facts.paths)):
        command = f"kernels benchmark {facts.repo_id} --version {facts.general.version}"
        blocks.append(f"`{command}` measures it on your machine.")
    return "\n\n".join(blocks)


def _limits(variants: Sequence[VariantFolder], signed: Sequence[str]) -> list[str]:
    """What the table does not show, in sentences."""
    sentences = []
    if any(each.variant and each.variant.stable_abi for each in variants):
        sentences.append(f"A `kernels` older than {OLDEST_CLIENT} does not see the stable-ABI variants.")
    capabilities = []
    for folder in variants:
        capabilities += [arch.capability for arch in folder.metadata_or_empty.cuda_architectures]
    if capabilities:
        oldest = min(capabilities)
        names = known_gpus().get(oldest)
        example = f" ({names[0]}: {', '.join(names[1:])})" if names else ""
        sentences.append(
            f"The oldest NVIDIA GPU that it has code for is of compute capability {oldest}{example}."
            " On an older one, `get_kernel` raises an error."
        )
    if len(signed) == len(variants):
        return [*sentences, "Every variant is signed."]
    exception = f", but for {as_text(', '.join(signed))}" if signed else ""
    return [
        *sentences,
        f"This release is unsigned{exception}: with sigstore installed, `kernels` warns of that.",
    ]


def _api(interface: Interface) -> str:
    blocks = []
    for kind, title in _SECTIONS.items():
        stubs = [_stub(name, symbol) for name, symbol in interface.symbols.items() if symbol.kind == kind]
        if not stubs:
            continue
        blocks.append(f"## {title}")
        if kind == "layer":
            blocks.append("They are in `kernel.layers`, for `kernels.kernelize`.")
        blocks.append(_code("\n\n".join(stubs)))
    values = [as_text(name) for name, symbol in interface.symbols.items() if symbol.kind == "value"]
    if values:
        blocks.append(f"Also exported: {', '.join(values)}.")
    return "\n\n".join(blocks)


def _front_matter(license: str) -> dict[str, str]:
    name = re.sub(r"[^a-z0-9.]+", "-", license.lower()).strip("-") or "unknown"
    terms = {"license": name} if name in _HUB_LICENSES.split() else {"license": "other", "license_name": name}
    return {"library_name": "kernels", **terms}


def _stub(name: str, symbol: Symbol) -> str:
    summary = symbol.summary.replace("\\", "\\\\").replace('"', '\\"')
    docstring = [f'    """{summary}"""'] if summary else []
    if symbol.operator:
        return f"{name}{symbol.schema or '(...)'}  # A torch operator."
    if symbol.kind == "function":
        lines = [f"def {name}{signature}: ..." for signature in symbol.signatures]
        if summary:  # It is the body of the last overload.
            lines[-1] = lines[-1].removesuffix(" ...")
        return "\n".join([*lines, *docstring])
    method = "forward" if symbol.kind == "layer" else "__init__"
    flags = list(LAYER_FLAGS) if symbol.kind == "layer" else []
    body = [
        *docstring,
        *(f"    {flag} = {flag in symbol.abilities}" for flag in flags),
        *(f"    def {method}{signature}: ..." for signature in symbol.signatures),
    ]
    return "\n".join([f"class {name.removeprefix('layers.')}:", *(body or ["    ..."])])


def _table(variants: Sequence[VariantFolder]) -> str:
    header = ["Variant", "For", "Backend", "System", "Architectures", "Size"]
    rows = [header, ["---"] * len(header)]
    for folder in variants:
        architectures = ", ".join(folder.metadata_or_empty.architectures)
        cells = [folder.name, *_requirements(folder.variant), architectures, _size(folder.size)]
        rows.append([as_text(cell) for cell in cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _requirements(variant: Variant | None) -> list[str]:
    if variant is None:
        return ["", "", ""]
    backend = f"{backend_name(variant.backend)} {variant.backend_version or ''}"
    return [framework_of(variant), backend, f"{variant.machine} {variant.os}" if variant.compiled else "any"]


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size / 1e3:.0f} kB"


def _code(source: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", source))])
    return f"{fence}python\n{source}\n{fence}"
