"""The branch main shows the card of the newest version, with the files that the card links to.

`publish`, `rollback` and the embedded hub's merge all follow this plan. main has a record of its own, so
that a file which someone wrote or edited there is left alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from hubkernels.release.card import linked_files
from hubkernels.release.layout import CARD_FILE
from hubkernels.release.record import RECORD_FILE, Record, Revision, stored_record

MAIN_CARD_TITLE = "Show the card of {branch}"


@dataclass(frozen=True)
class MainCardPlan:
    copied: list[str]  # From the newest version.
    removed: list[str]
    record: Record | None  # For main. None if another tool's file has the record's name there.
    is_edited: bool  # main's card is someone's own, so the plan needs their consent.


def plan_main_card(
    main: Revision, newest: Revision, record: Record, earlier: Iterable[Record]
) -> MainCardPlan | None:
    """None if the card of `newest` is not ours by its `record`. `earlier` are those of releases before."""
    if newest.read_intact(CARD_FILE) is None or not record.owns(newest, CARD_FILE):
        return None
    on_main = stored_record(main)
    files = dict(on_main.files) if on_main else {}
    ours = on_main.owned(main) if on_main else set()
    if main.content(CARD_FILE) and CARD_FILE not in ours:
        # A pull request that was merged into main, and hubkernels 0.1.0, put a card there with no record.
        shown = next((each for each in earlier if each.owns(main, CARD_FILE)), Record())
        ours |= shown.owned(main)

    wanted = _card_files(newest) & record.owned(newest)
    removed = sorted(_card_files(main) & ours - wanted)
    for path in removed:
        files.pop(path, None)
    copied = []
    for path in sorted(wanted):
        if main.content(path) and path not in ours and path != CARD_FILE:
            continue
        is_there = record.owns(main, path) and main.read_intact(path) is not None
        if not is_there and newest.read_intact(path) is not None:
            copied.append(path)
        files[path] = record.files[path]

    is_name_taken = on_main is None and main.read_intact(RECORD_FILE) is not None
    new_record = None if is_name_taken else (on_main or Record()).model_copy(update={"files": files})
    is_edited = CARD_FILE not in ours and main.read_intact(CARD_FILE) is not None
    return MainCardPlan(copied, removed, new_record, is_edited)


def _card_files(revision: Revision) -> set[str]:
    card = (revision.read_intact(CARD_FILE) or b"").decode(errors="replace")
    return {CARD_FILE, *linked_files(card)}
