"""What a release changes on its branch. It replaces or removes nothing that it cannot account for."""

from dataclasses import dataclass, replace
from pathlib import Path

from hubkernels.benchmark.report import BenchReport, read_report
from hubkernels.errors import UsageError
from hubkernels.hub.snapshot import Snapshot
from hubkernels.interface.model import Interface
from hubkernels.publisher.card import CardFacts, write_card
from hubkernels.publisher.commits import Changes
from hubkernels.publisher.destination import Destination
from hubkernels.publisher.example import usage_example
from hubkernels.publisher.guard import api_of
from hubkernels.publisher.inferred_record import record_of, variant_ids
from hubkernels.publisher.ported import tested_line
from hubkernels.publisher.release import Release
from hubkernels.publisher.signing import adds_nothing
from hubkernels.release.digest import content_ids
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import (
    CARD_FILE,
    METADATA_FILE,
    PLOT_FILE,
    REPORT_FILE,
    SIGNATURE_FILE,
    is_release_path,
    variant_of,
)
from hubkernels.release.ported import Ported
from hubkernels.release.record import RECORD_FILE, Record, stored_record


@dataclass(frozen=True)
class ReleasePlan:
    changes: Changes
    files: dict[str, Path]
    variants: dict[str, str]  # Each one's fate: added, changed, unchanged, kept or pruned.
    kept_variants: list[VariantFolder]
    last_release: Snapshot | None  # What the branch's users were promised. None for a new branch.
    found: Record  # The branch's record now.
    record: Record  # Its record after the release.
    overwritten: list[str]  # Files that someone else wrote or edited, at paths that the release needs.
    kept: list[str]  # Other people's files among the release's.
    example: str
    has_work: bool  # It can be true with no changes, if the record alone must be written.


def plan_release(
    release: Release, to: Destination, base: Snapshot | None, folder: Path, *, is_new: bool
) -> ReleasePlan:
    """`base` is the branch, or what a new one starts from. `folder` receives the card."""
    branch = None if is_new else base
    found = record_of(branch) if branch else Record()
    last_release = _last_release(branch, found) if branch else None
    files = release.files() | (_published_metadata(release, branch) if branch else {})
    ours = {each.name for each in release.variants}
    others = [each for each in branch.variant_folders() if each.name not in ours] if branch else []
    kept_variants = [] if to.prune else others
    fates = {each.name: "pruned" if to.prune else "kept" for each in others}
    fates |= {each.name: _fate(each, files, last_release) for each in release.variants}

    report = read_report(files[REPORT_FILE]) if REPORT_FILE in files else None
    lasting = []
    if report is None and branch and (report := _lasting_report(branch, fates)):
        lasting = [REPORT_FILE, PLOT_FILE]
    variants = sorted([*release.variants, *kept_variants], key=lambda each: each.name)
    interface = _fullest_interface(release)
    example = usage_example(
        to.repo_id, to.branch, release.golden, interface, [each.name for each in variants]
    )
    signed = [each.name for each in variants if _is_signed(each, fates[each.name], found, branch)]
    facts = CardFacts(to.repo_id, release.general, interface, variants, example, report, list(files), signed)
    facts = replace(facts, ported=release.fetched_from)
    if ported := Ported.of(release.variants[0]):
        is_same = branch and all(branch.holds(path, file) for path, file in files.items())
        earlier_card = branch.read_intact(CARD_FILE) if branch and is_same else None
        facts = replace(facts, ported=ported, tested=tested_line(release.trials, variants, earlier_card))
    card = folder / "card.md"
    card.write_bytes(write_card(facts, release.template))
    adopts_card = False  # The branch has our card to the byte, but its record does not say so yet.
    if branch is None or branch.read_intact(CARD_FILE) is None or found.owns(branch, CARD_FILE):
        files[CARD_FILE] = card
    elif to.overwrite_card or branch.holds(CARD_FILE, card):
        files[CARD_FILE], adopts_card = card, True

    held = base.files if base else {}
    added = [path for path in files if path not in held]
    changed = [path for path in files if base and path in held and not base.holds(path, files[path])]
    touched = {variant_of(path) for path in [*added, *changed]}
    removed: list[str] = []
    kept: list[str] = []
    recorded = found if branch or base is None else stored_record(base) or Record()
    for path in held:
        if path in files or path in lasting or not (is_release_path(path) or path in recorded.files):
            continue
        name = variant_of(path)
        if not branch:  # These are main's, which keeps them.
            removed.append(path)
        elif name is None:
            (removed if found.owns(branch, path) else kept).append(path)
        elif fates[name] != "kept" and not _is_valid_signature(path, fates[name], touched):
            removed.append(path)  # The client refuses a variant that has a file which its digest lacks.

    changes = Changes(sorted(added), sorted(changed), sorted(removed))
    is_reworded = release.template is None and not adopts_card and changes == Changes(changed=[CARD_FILE])
    if branch and RECORD_FILE not in held and is_reworded:
        changes = Changes()  # The card of 0.1.0 is worded otherwise, which is no reason for a release.
    overwritten = []
    if branch:
        overwritten = [
            path for path in changes.changed if not variant_of(path) and not found.owns(branch, path)
        ]

    published_ids = variant_ids(branch) if branch else {}
    ids = {each.name: published_ids[each.name] for each in kept_variants}
    ids |= {each.name: content_ids(files[f"build/{each.name}/{METADATA_FILE}"]) for each in release.variants}
    owned = {path: found.files[path] for path in [*lasting, CARD_FILE] if path in found.files}
    owned |= {path: content_ids(file) for path, file in files.items() if not variant_of(path)}
    # Sorted, so that the same release gives the same bytes, which can mend a hub that has lost them.
    record = Record(
        previous=last_release.commit if last_release else None,
        variants=dict(sorted(ids.items())),
        files=dict(sorted(owned.items())),
        signed=signed,
    )
    fates = dict(sorted(fates.items()))
    stored = last_release.files.get(RECORD_FILE) if last_release else None
    return ReleasePlan(
        changes,
        files,
        fates,
        kept_variants,
        last_release,
        found,
        record,
        overwritten,
        sorted(kept),
        example,
        has_work=bool(changes or found.unfinished or adopts_card or (stored and stored.damaged)),
    )


def _published_metadata(release: Release, branch: Snapshot) -> dict[str, Path]:
    """The branch's own metadata for each variant that differs from it in nothing but the source's commit."""
    published = {each.name: each for each in branch.variant_folders()}
    files = {}
    for variant in release.variants:
        path = f"build/{variant.name}/{METADATA_FILE}"
        if variant.name not in published or branch.holds(path, variant.path / METADATA_FILE):
            continue
        if adds_nothing(variant, published[variant.name]):
            branch.download([path])
            files[path] = branch.folder / path
    return files


def _fullest_interface(release: Release) -> Interface:
    """Backends may differ, and the card shows the one with most to show."""
    interfaces = filter(None, map(api_of, release.variants))
    return max(interfaces, key=lambda each: len(each.symbols))


def _last_release(branch: Snapshot, record: Record) -> Snapshot:
    """The branch itself, unless a release or rollback of several commits was cut off."""
    if not record.unfinished or record.previous is None:
        return branch
    return branch.at_if_kept(record.previous) or branch


def _fate(variant: VariantFolder, files: dict[str, Path], last_release: Snapshot | None) -> str:
    """What becomes of a variant that `files` has."""
    if last_release is None or variant.name not in last_release.variants:
        return "added"
    paths = [f"build/{variant.name}/{name}" for name in variant.files]
    return "unchanged" if all(last_release.holds(path, files[path]) for path in paths) else "changed"


def _is_signed(variant: VariantFolder, fate: str, found: Record, branch: Snapshot | None) -> bool:
    """An unsigned build of a signed variant leaves the signature where it is, and so the card as it is."""
    if branch and fate in ("unchanged", "kept") and variant.name in found.signed:
        return f"build/{variant.name}/{SIGNATURE_FILE}" in branch.files or SIGNATURE_FILE in variant.files
    return SIGNATURE_FILE in variant.files


def _is_valid_signature(path: str, fate: str, touched: set[str | None]) -> bool:
    """Someone may sign a variant after its release. That holds for as long as the variant is the same."""
    name = variant_of(path)
    return path == f"build/{name}/{SIGNATURE_FILE}" and fate != "pruned" and name not in touched


def _lasting_report(branch: Snapshot, fates: dict[str, str]) -> BenchReport | None:
    """A benchmark stays on the card for as long as the variant that it measured."""
    if branch.read_intact(REPORT_FILE) is None or PLOT_FILE not in branch.files:
        return None
    try:
        report = read_report(branch.folder / REPORT_FILE)
    except UsageError:
        return None
    return report if fates.get(report.variant) in ("kept", "unchanged") else None
