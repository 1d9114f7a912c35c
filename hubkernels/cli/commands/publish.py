import shlex
from typing import Any

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.release.layout import variant_of
from hubkernels.release.versions import version_of

_LISTED_FILES = 50


_FLAGS = {
    "repo": flag(str, "--repo ORG/NAME", "The repository. Default: repo-id in build.toml."),
    "hub": flags.HUB,
    "dry_run": flag(bool, "--dry-run", "Show what would change, and change nothing."),
    "pr": flag(bool, "--pr", "Open a pull request instead of moving the branch."),
    "private": flag(bool, "--private", "Make a new repository private."),
    "allow_private": flag(
        bool, "--allow-private", "Publish a fetched package even if its source needs a login."
    ),
    "prune": flag(bool, "--prune", "Remove the variants that this release lacks."),
    "allow_breaking": flag(bool, "--allow-breaking", "Publish even what breaks the version's users."),
    "overwrite_card": flag(bool, "--overwrite-card", "Replace a README.md that was edited on the hub."),
    "no_build": flag(bool, "--no-build", "Publish what is in build/ as it is."),
    "no_source": flag(bool, "--no-source", "Keep the source out of the release."),
    "folders": flag(list[str], "--from DIR", "Add variants built elsewhere, such as a shard's."),
    "bench": flag(bool, "--bench", "Benchmark here, and put the table and plot on the card."),
    "bench_report": flag(
        str, "--bench-report FILE", "Like --bench, from `hubkernels bench --output FILE.json`."
    ),
    "trust_remote_code": flag(
        list[str],
        "--trust-remote-code ORG/NAME",
        "Let this kernel of another publisher, from kernel-depends, run here.",
    ),
}


@flags.add(_FLAGS | flags.BUILD)
def publish(project: flags.Sources = None, json: flags.Json = False, **options: Any) -> None:
    """Build what is stale, check it, upload it with its card, and load it back."""
    options.update(build=not options.pop("no_build", False), source=not options.pop("no_source", False))
    if "bench_report" in options:
        options["bench"] = options.pop("bench_report")
    with show_progress() as progress:
        result = hubkernels.publish(project or ".", progress=progress, **options)
    if json:
        print_json(result)
    else:
        _print_result(result)


def _print_result(result: "hubkernels.PublishResult") -> None:
    print_table(["Variant", "State"], result.variants.items())
    where = f"{result.branch} of {result.repo_id} ({result.visibility}) at {result.hub}"
    changes = result.changes
    print()
    _print_files(result)
    if result.commit is None:
        print(f"Dry run: {changes} on {where}.")
    elif not changes:
        print(f"Nothing to do: {where} holds this release, as {result.commit[:12]}.")
    elif result.pull_request:
        print(f"Proposed as {result.pull_request_url or result.pull_request} for {where}: {changes}.")
    else:
        print(f"Published {where} as {result.commit[:12]}: {changes}.")
    if not any(trial.loaded for trial in result.verified):
        print("This machine can run none of the variants, so they were checked but not run.")
        print(_how_to_try(result))
    if result.loaded_back:
        print(f"Loaded back with the stock client. {result.loaded_back.summary}.")
    if result.commit:
        print("\nTo use it:\n", *result.setup, *[""] * bool(result.setup), result.example, sep="\n")


def _how_to_try(result: "hubkernels.PublishResult") -> str:
    """`verify` needs cases, and from a hub it takes only a version."""
    if not result.has_cases:
        return "The release has no cases. Add some in cases/ or with --cases, to verify it on one that can."
    version = version_of(result.branch)
    if result.commit is None or result.pull_request or version is None:
        return "Run `hubkernels verify` in the built project on one that can."
    where = f"{result.repo_id} --hub {shlex.quote(result.hub)} --version {version}"
    return f"Run `hubkernels verify {where}` on one that can."


def _print_files(result: "hubkernels.PublishResult") -> None:
    """Whatever is replaced or removed is named. In a large release, the table speaks for whole variants."""
    changes = result.changes
    added, changed, removed = [], changes.changed, changes.removed
    if result.commit is None:
        added = changes.added
    elif len(changed) + len(removed) > _LISTED_FILES:
        changed = [path for path in changed if not variant_of(path)]
        removed = [path for path in removed if result.variants.get(variant_of(path) or "") != "pruned"]
    print_lines(*(f"added    {path}" for path in added))
    for path in changed:
        print_lines(
            f"changed  {path}" + "  (overwrites what someone else wrote)" * (path in result.overwritten)
        )
    print_lines(*(f"removed  {path}" for path in removed))
    print_lines(*(f"kept     {path}  (not as hubkernels wrote it)" for path in result.kept))
