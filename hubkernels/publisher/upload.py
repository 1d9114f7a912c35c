"""Puts a release on its branch, if the branch's users can bear it."""

from dataclasses import dataclass
from pathlib import Path

from hubkernels.errors import HubError, ReleaseError
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import mend
from hubkernels.publisher.branches import CARD_REMEDY, announce, start_branch, write_new_branch
from hubkernels.publisher.commits import BranchWriter, Overtaken, Step, live_steps, until_committed, writes_of
from hubkernels.publisher.coverage import is_still_picked, left_behind, outdated, passed_over
from hubkernels.publisher.destination import Destination
from hubkernels.publisher.golden_replay import replay_golden
from hubkernels.publisher.guard import find_breaks, find_stragglers
from hubkernels.publisher.plan import ReleasePlan, plan_release
from hubkernels.publisher.release import Release
from hubkernels.release.layout import CARD_FILE
from hubkernels.release.ported import Ported
from hubkernels.release.record import RECORD_FILE, stored_record
from hubkernels.release.versions import version_of, versions_in
from hubkernels.text import listed

_LISTED_FAULTS = 10


@dataclass(frozen=True)
class Upload:
    plan: ReleasePlan
    commit: str | None  # What holds the release. None after a dry run.
    pull_request: str | None = None  # Its revision: refs/pr/1.
    pull_request_url: str | None = None


def upload(release: Release, to: Destination) -> Upload:
    hub, repo_id, branch = to.hub, to.repo_id, to.branch
    exists = to.exists()
    if not exists and not to.dry_run:
        to.create()
    sent: list[ReleasePlan] = []

    def attempt(folder: Path) -> Upload:
        branches = to.branches() if exists or not to.dry_run else {}
        is_new = branch not in branches
        start = branches.get("main" if is_new else branch)
        base = Snapshot(hub, repo_id, start, folder / "base") if start else None
        to.require_kernel(release.general, branches, folder / "named")
        plan = plan_release(release, to, base, folder, is_new=is_new)
        if base and not to.dry_run and _mend(base, plan, folder):
            base = Snapshot(hub, repo_id, base.commit, base.folder)
            plan = plan_release(release, to, base, folder, is_new=is_new)
        _guard(release, plan, to, versions_in(branches))
        if release.template and CARD_FILE in [*plan.changes.added, *plan.changes.changed]:
            # The card goes in the last commit, which is too late to learn that the hub refuses it.
            to.require_valid_card(plan.files[CARD_FILE].read_text("utf-8"))
        if to.dry_run:
            return Upload(plan, None)
        if base is None:
            raise HubError(f"{repo_id} has no branch main to start {branch} from.", "Create that branch.")
        if not plan.has_work:
            if is_new and not to.pr:  # Its pull request was merged into main.
                start_branch(hub, repo_id, branch, base.commit)
            return Upload(sent[-1] if sent else plan, base.commit)  # Our commit may have landed late.
        sent.append(plan)
        title = f"Release {release.general.name} on {branch}"
        return _write(plan, to, base, title, folder)

    done = until_committed(hub, repo_id, attempt)
    _report_dirty(release, done.plan, to)
    _report_card(done.plan, to)
    if not to.dry_run and not to.pr:
        announce(hub, repo_id, branch, done.plan.last_release, overwrite_card=to.overwrite_card)
    return done


def _report_dirty(release: Release, plan: ReleasePlan, to: Destination) -> None:
    changing = [each for each in release.variants if plan.variants[each.name] != "unchanged"]
    if dirty := [each.name for each in changing if each.metadata.commit and not each.metadata.is_clean]:
        to.hub.progress.note(
            f"warning: built with uncommitted changes, of which `kernels` warns every user: {listed(dirty)}."
            " Commit them, and publish again."
        )


def _report_card(plan: ReleasePlan, to: Destination) -> None:
    """A card that may hold someone's edits is neither kept nor replaced without a word."""
    note, last = to.hub.progress.note, plan.last_release
    if CARD_FILE in plan.kept:
        note(f"warning: kept {CARD_FILE} on {to.branch}, which is not as hubkernels wrote it. {CARD_REMEDY}")
    elif CARD_FILE in plan.changes.changed:
        if to.pr and last is None:
            note(f"Once merged, the pull request replaces {CARD_FILE} on main.")
        elif last and (CARD_FILE in plan.overwritten or RECORD_FILE not in last.files):
            note(f"This replaces {CARD_FILE} on {to.branch}. Any edits of it stay in {last.commit[:12]}.")


def _earlier_records(plan: ReleasePlan, folder: Path) -> list[Path]:
    """What the record was if the branch holds this release already, as its first one or as an update."""
    return [
        plan.record.model_copy(update={"previous": previous}).write(folder / f"record-after-{previous}.json")
        for previous in (None, plan.found.previous)
    ]


def _mend(base: Snapshot, plan: ReleasePlan, folder: Path) -> bool:
    mended = mend(base, [*plan.files.values(), *_earlier_records(plan, folder)])
    if mended:
        base.hub.progress.note(f"Uploaded again what the hub had lost: {listed(mended)}")
    return bool(mended)


def _write(plan: ReleasePlan, to: Destination, base: Snapshot, title: str, folder: Path) -> Upload:
    branch, pr = to.branch, to.pr
    is_new = plan.last_release is None
    if base.read_intact(RECORD_FILE) is not None and stored_record(base) is None:
        base.hub.progress.note(f"warning: overwriting {RECORD_FILE}, which is not a record of ours.")
    record = plan.record.write(folder / "record.json")
    interim = plan.found.on_the_way_to(plan.record, plan.record.previous).write(folder / "interim.json")
    if is_new or pr:  # No client reads a draft or a pull request yet, so any file may go in any commit.
        singles = [{path: file} for path, file in writes_of(plan.changes, plan.files).items()]
        steps: list[Step] = [{RECORD_FILE: interim}, *singles, {RECORD_FILE: record}]
    else:
        steps = live_steps(plan.changes, plan.files, interim, record)

    if is_new and not pr:
        content = repr((plan.record.variants, plan.changes))
        return Upload(plan, write_new_branch(base, branch, steps, title, content))
    if is_new:
        base.hub.progress.note(f"{branch} does not exist, so the pull request is against main.")
    writer = BranchWriter(base, "main" if is_new else branch, pr=pr)
    try:
        writer.write(steps, title)
    except HubError as error:
        if writer.head != base.commit and not pr and not isinstance(error, Overtaken):
            base.hub.progress.note(
                f"{branch} has only a part of this release, in whole variants."
                " `hubkernels publish` resumes it, and `hubkernels rollback` withdraws it."
            )
        raise
    return Upload(plan, writer.head, writer.pull_request, writer.pull_request_url)


def _guard(release: Release, plan: ReleasePlan, to: Destination, versions: list[int]) -> None:
    if plan.last_release is None or version_of(to.branch) is None:  # Only a version makes a promise.
        return
    if not plan.has_work:
        return
    published = plan.last_release.variant_folders()
    after = [*release.variants, *plan.kept_variants]
    changing = [each for each in release.variants if plan.variants[each.name] != "unchanged"]
    breaks = find_breaks(published, changing) + replay_golden(release, changing, plan.last_release)

    older = outdated(release.variants, plan.kept_variants)
    picked = [each.name for each in older if is_still_picked(each, after)]
    unused = [each.name for each in older if each.name not in picked]
    stragglers = find_stragglers(published, [each for each in after if each.name not in unused])
    if not release.is_partial:  # Otherwise the next part may replace them.
        stragglers += passed_over(release.variants, older, after)
    if unused:
        to.hub.progress.note(
            f"{to.branch} keeps variants of other code that only an older `kernels` may still load:"
            f" {listed(unused)}. --prune drops them."
        )
    if picked:
        to.hub.progress.note(
            f"warning: {to.branch} keeps variants of other code, which their users go on loading:"
            f" {listed(picked)}. Publish them too, or drop them with --prune."
        )
    if stranded := left_behind(published, after):
        to.hub.progress.note(f"warning: some users of these will get no such variant: {listed(stranded)}")

    faults = [*breaks, *stragglers]
    if not faults:
        return
    listing = "".join(f"\n  {fault}" for fault in faults[:_LISTED_FAULTS])
    if len(faults) > _LISTED_FAULTS:
        listing += f"\n  and {len(faults) - _LISTED_FAULTS} more"
    if to.allow_breaking or version_of(to.branch) == 0:  # By convention, version 0 promises nothing.
        to.hub.progress.note(f"This release breaks users of {to.branch}:{listing}")
        return
    new = versions[0] + 1
    step = f"pass `--version {new}`" if Ported.of(after[0]) else f"set `version = {new}` in build.toml"
    remedy = f"Publish it as version {new}: {step}."
    if not breaks:
        remedy += " Or publish all the variants together, or drop the others with --prune."
    if any(fault.startswith("users of ") for fault in stragglers):
        remedy += (
            " `--torch 2.8,2.9,2.10` builds variants for the older releases too, unless the ABI is stable."
        )
    raise ReleaseError(f"This release would break users of {to.repo_id} {to.branch}:{listing}", remedy)
