import shlex
from pathlib import Path
from typing import Annotated

from typer import Option
from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.options import BuildOptions
from hubkernels.release.layout import variant_of
from hubkernels.release.versions import version_of

_LISTED_FILES = 50


@flags.add(flags.BUILD)
def publish(
    project: flags.Project = Path(),
    repo: Annotated[
        str | None, Option(metavar="ORG/NAME", help="The repository. Default: repo-id in build.toml.")
    ] = None,
    hub: flags.Hub = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    pr: Annotated[bool, Option("--pr", help="Open a pull request instead of moving the branch.")] = False,
    private: Annotated[bool, Option("--private", help="Make a new repository private.")] = False,
    prune: Annotated[bool, Option("--prune", help="Remove the variants that this release lacks.")] = False,
    allow_breaking: Annotated[
        bool, Option("--allow-breaking", help="Publish even what breaks the version's users.")
    ] = False,
    overwrite_card: Annotated[
        bool, Option("--overwrite-card", help="Replace a README.md that was edited on the hub.")
    ] = False,
    no_build: Annotated[bool, Option("--no-build", help="Publish what is in build/ as it is.")] = False,
    no_source: Annotated[bool, Option("--no-source", help="Keep the source out of the release.")] = False,
    folders: Annotated[
        list[Path] | None,
        Option("--from", metavar="DIR", help="Add variants built elsewhere, such as a shard's. Repeatable."),
    ] = None,
    bench: Annotated[
        bool, Option("--bench", help="Benchmark here, and put the table and plot on the card.")
    ] = False,
    bench_report: Annotated[
        Path | None, Option(metavar="FILE", help="Like --bench, from `hubkernels bench --output FILE.json`.")
    ] = None,
    trusted: Annotated[
        list[str] | None,
        Option(
            "--trust-remote-code",
            metavar="ORG/NAME",
            help="Let this kernel of another publisher, from kernel-depends, run here. Repeatable.",
        ),
    ] = None,
    json: flags.Json = False,
    **options: Unpack[BuildOptions],
) -> None:
    """Build what is stale, check it, upload it with its card, and load it back."""
    with show_progress() as progress:
        result = hubkernels.publish(
            project,
            repo=repo,
            hub=hub,
            dry_run=dry_run,
            pr=pr,
            private=private,
            prune=prune,
            allow_breaking=allow_breaking,
            overwrite_card=overwrite_card,
            build=not no_build,
            source=not no_source,
            folders=folders or (),
            bench=bench_report or bench,
            trust_remote_code=trusted,
            progress=progress,
            **options,
        )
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
        return "The project has no cases to verify. Add some in cases/, and load the kernel on one that can."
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
