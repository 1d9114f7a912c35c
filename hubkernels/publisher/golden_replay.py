"""The version guard's view of behaviour: a release must still give the results that its branch promised."""

from collections.abc import Sequence

from hubkernels.errors import VerifyError
from hubkernels.hub.snapshot import Snapshot
from hubkernels.publisher.release import Release
from hubkernels.publisher.trial import fitting, try_variant
from hubkernels.release.folder import VariantFolder
from hubkernels.release.layout import GOLDEN_FILE


def replay_golden(release: Release, changing: Sequence[VariantFolder], last: Snapshot) -> list[str]:
    """Replays the golden vectors of the `last` release on each changing variant that runs here."""
    if not changing or GOLDEN_FILE not in last.files:
        return []
    if release.golden and last.holds(GOLDEN_FILE, release.golden):  # The release was verified against them.
        return []
    from hubkernels.golden.changes import changed_results
    from hubkernels.golden.vectors import load_vectors

    golden = last.folder / GOLDEN_FILE
    try:
        load_vectors(last.read_intact(GOLDEN_FILE) or b"")
    except VerifyError:  # They must not stand in the way of their own repair.
        last.hub.progress.note(f"warning: the branch's {GOLDEN_FILE} cannot be read, so it is not replayed.")
        return []
    for variant in fitting(changing):
        last.hub.progress.activity(f"Replaying the published golden vectors on {variant.name}")
        try:
            try_variant(release, variant, golden, last.hub)
        except VerifyError as error:
            details = error.cause.replace("\n", "\n  ")
            return [f"the published golden vectors fail on {details}"]
    # Releases are often made on a machine with no GPU. The two sets of vectors can be compared anywhere.
    return changed_results(golden, release.golden) if release.golden else []
