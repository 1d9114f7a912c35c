"""`publish`: build, check, verify, upload, load back."""

import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import cast

from typing_extensions import Unpack

from hubkernels import builder
from hubkernels.audit import check_folder
from hubkernels.benchmark.report import BenchReport, read_report
from hubkernels.errors import ProjectError, UsageError, VerifyError, file_errors
from hubkernels.hub.answers import Visibility
from hubkernels.hub.connection import is_url, open_hub
from hubkernels.hub.names import require_repo_id
from hubkernels.hub.writing import require_kernel_support
from hubkernels.options import (
    BuildOptions,
    GpuOptions,
    MatrixOptions,
    SourceBuildOptions,
    Sources,
    Texts,
    refuse_unknown,
    words,
)
from hubkernels.paths import typed_path
from hubkernels.porting.commands import Audience, names_kernel_project, reach
from hubkernels.progress import SILENT, Progress
from hubkernels.project.project import Project, load_project
from hubkernels.project.selection import is_selected
from hubkernels.project.sources import SourceTree, source_files
from hubkernels.publisher.card import card_before_build
from hubkernels.publisher.commits import Changes
from hubkernels.publisher.completeness import for_branch, refuse_to_prune_older, report_missing
from hubkernels.publisher.destination import Destination
from hubkernels.publisher.extra_files import extra_files
from hubkernels.publisher.joining import is_foreign, join, variants_from
from hubkernels.publisher.release import Files, Release, refuse_ignored_copies, refuse_outside_links, stage
from hubkernels.publisher.template import TEMPLATE_FILE, read_template
from hubkernels.publisher.trial import Trial, load_back, measure, trusted_kernels, try_variants
from hubkernels.publisher.upload import Upload, upload
from hubkernels.release.card import pin_to_revision
from hubkernels.release.folder import VariantFolder, find_variants
from hubkernels.release.layout import CASES_FOLDER, GOLDEN_FILE, PLOT_FILE, REPORT_FILE, SOURCE_FOLDER
from hubkernels.release.versions import version_of


@dataclass(frozen=True)
class PublishResult:
    repo_id: str
    hub: str  # Its URL or directory.
    branch: str
    commit: str | None  # What holds the release. None after a dry run.
    pull_request: str | None  # Its revision: refs/pr/1.
    pull_request_url: str | None
    variants: dict[str, str]  # Each one's fate: added, changed, unchanged, kept or pruned.
    changes: Changes  # Empty if the branch held this release already.
    verified: list[Trial]  # Before the upload: the variants that fit this machine.
    loaded_back: Trial | None  # None if none of them runs here, or after a dry run.
    setup: list[str]  # Shell lines that a user needs before the example.
    example: str
    overwritten: list[str] = field(default_factory=list)  # Changed files that someone else wrote or edited.
    kept: list[str] = field(default_factory=list)  # Other people's files among the release's.
    has_cases: bool = False  # Whether the release has golden vectors, which `verify` needs.
    visibility: Visibility = "public"  # Of the repository.


@file_errors()
def publish(
    project: Sources = ".",
    *,
    repo: str | None = None,
    hub: str | Path | None = None,
    dry_run: bool = False,
    pr: bool = False,
    private: bool = False,
    prune: bool = False,
    allow_breaking: bool = False,
    overwrite_card: bool = False,
    build: bool = True,
    source: bool = True,
    folders: Sequence[str | Path] = (),
    bench: bool | str | Path = False,
    trust_remote_code: Texts = None,
    allow_private: bool = False,
    progress: Progress = SILENT,
    **options: Unpack[SourceBuildOptions],
) -> PublishResult:
    """Publish a kernel project, or anything that `build_wheel` takes, on the branch of its version.

    Args:
        repo: ORG/NAME. Default: `general.hub.repo-id` of build.toml.
        hub: A URL or a directory. Default: HF_ENDPOINT, else huggingface.co.
        prune: Remove the branch's variants that are not in this release.
        allow_breaking: Go ahead although the version guard objects.
        overwrite_card: Replace a README.md that was written or edited on the hub.
        build: False publishes what is in build/ as it is.
        source: False keeps the C++ and CUDA source out of the release, so that nobody can build it.
        folders: More built variants: the outputs of shards, or backends that were built elsewhere.
        bench: True to measure here for the card, or the file of `hubkernels bench --output FILE.json`.
        trust_remote_code: Other publishers' kernels in `kernel-depends` that may run on this machine.
        allow_private: Publish a fetched package in public even if its source needs a login.
        options: Those of `hubkernels.build`. `only` also chooses among variants that are built already.
    """
    refuse_unknown(options, SourceBuildOptions)
    if not dry_run:
        require_kernel_support()
    report = None if isinstance(bench, bool) else read_report(Path(bench))
    directory = None if hub is None or is_url(hub) else Path(os.path.realpath(typed_path(hub)))

    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hubkernels-")))
        if dry_run and directory and not any(directory.glob("*")):  # A dry run makes no directory.
            hub = work / "hub"
        connect = cache(lambda: stack.enter_context(open_hub(hub, create=True, progress=progress)))

        def destination(repo_id: str, branch: str) -> Destination:
            return Destination(
                connect(),
                repo_id,
                branch,
                private=private,
                dry_run=dry_run,
                pr=pr,
                prune=prune,
                allow_breaking=allow_breaking,
                overwrite_card=overwrite_card,
            )

        audience: Audience = "private"
        if not names_kernel_project(project):  # Whatever the hub would refuse should not cost a build.
            if not build:
                raise UsageError("`--no-build` is for a kernel project's folder.", "Leave it out.")
            to = destination(_named_repo(repo, "Pass --repo ORG/NAME."), f"v{options.get('version', 1)}")
            audience = "private" if allow_private or to.visibility() == "private" else "public"
            if not dry_run and not directory:
                stack.enter_context(to.reserved())
        reached = reach(project, options, progress, audience)
        options = cast(SourceBuildOptions, reached.options)
        build, source = build and not reached.is_built, source and not reached.is_built

        loaded, only = load_project(reached.root), words(options.get("only"), "only")
        repo_id, branch = _address(loaded, repo)
        is_partial = _is_partial(options, build)
        variants, tree = variants_from(folders), SourceTree(loaded)
        tree.check_publishable(SILENT if build else progress)  # A build names what it leaves out.
        template = (
            None if tree.ignored.left_out([loaded.root / TEMPLATE_FILE], progress) else read_template(loaded)
        )
        files: Files = {**extra_files(tree, template, progress)}
        to = destination(repo_id, branch)

        # Whatever the hub would refuse should not cost a build.
        if to.exists():
            branches = to.branches()
            to.require_kernel(loaded.manifest.general, branches, work / "published")
            loaded = for_branch(loaded, to, branches)
        if template:
            to.require_valid_card(card_before_build(template, repo_id, loaded.manifest.general))
        visibility = to.visibility()
        progress.note(f"The release {'would go' if dry_run else 'goes'} to {to.describe(visibility)}.")
        if not dry_run and not directory:
            stack.enter_context(to.reserved())

        own = _built(loaded, tree, progress, options) if build else find_variants(loaded.root)
        variants = join(_chosen([*own, *variants], only), loaded.manifest.general)
        if not build and not only and not reached.is_built:
            is_partial = report_missing(loaded, variants, progress)
            if prune and not allow_breaking:
                refuse_to_prune_older(loaded, variants)
        refuse_ignored_copies(loaded, variants, tree.ignored)
        trusted = trusted_kernels(repo_id, variants, words(trust_remote_code, "trust_remote_code"))
        release = Release(work / "release", loaded.manifest.general, is_partial, template, trusted)
        release = replace(release, fetched_from=reached.fetched_from)
        files |= _source(loaded.override(abi=options.get("abi")), variants, source, progress)
        _assemble(release, tree, variants, files, progress)
        trials = try_variants(release, to.hub)
        release = replace(release, trials=tuple(each.summary for each in trials if each.loaded))
        if bench:
            _add_benchmark(release, report or measure(release, to.hub, work / "report.json"))

        progress.activity(f"Comparing with {branch} of {repo_id}")
        done = upload(release, to)
        runs_here = any(trial.loaded for trial in trials)
        loaded_back = None
        if runs_here and done.commit:
            loaded_back = _load_back(release, to, done, is_public=visibility == "public")
        progress.activity("")
        has_cases = release.golden is not None

    example = done.plan.example
    if done.pull_request:
        example = pin_to_revision(example, repo_id, done.pull_request)
    return PublishResult(
        repo_id=repo_id,
        hub=str(directory or to.hub.endpoint),
        branch=branch,
        commit=done.commit,
        pull_request=done.pull_request,
        pull_request_url=None if directory else done.pull_request_url,
        variants=done.plan.variants,
        changes=done.plan.changes,
        verified=trials,
        loaded_back=loaded_back,
        setup=_setup(directory, to.hub.endpoint, visibility != "public"),
        example=example,
        overwritten=done.plan.overwritten,
        kept=done.plan.kept,
        has_cases=has_cases,
        visibility=visibility,
    )


def _is_partial(options: BuildOptions, builds: bool) -> bool:
    given = [name for name, value in options.items() if value]
    if not builds and (unused := [name for name in given if name != "only"]):
        raise UsageError(
            f"{unused[0]} is an option of the build, and nothing is built.", "Choose with --only."
        )
    # Choosing GPUs or an ABI leaves no variant out. Each other choice from the matrix does.
    narrowing = MatrixOptions.__annotations__.keys() - {*GpuOptions.__annotations__, "abi"}
    return bool(set(given) & narrowing)


def _named_repo(repo: str | None, remedy: str) -> str:
    if not repo:
        raise UsageError("No repository is named.", remedy)
    require_repo_id(repo)
    return repo


def _address(project: Project, repo: str | None) -> tuple[str, str]:
    general = project.manifest.general
    remedy = f"Pass --repo ORG/{general.name}, or set repo-id under [general.hub] in build.toml."
    repo_id = _named_repo(repo or general.hub.repo_id, remedy)
    branch = general.hub.branch or f"v{general.version}"
    if not re.fullmatch(r"\w+([-./]\w+)*", branch, re.ASCII):
        raise ProjectError(
            f"general.hub.branch is {branch!r} in build.toml.",
            'Use letters and digits, joined by "-", "." or "/".',
        )
    return repo_id, branch


def _built(
    project: Project, tree: SourceTree, progress: Progress, options: BuildOptions
) -> list[VariantFolder]:
    """With those in build/ that only another builder can make. Anything else there may be stale."""
    built = {
        each.name: each.changed for each in builder.build(project, progress=progress, **options).variants
    }
    if not any(built.values()):  # With nothing to do, it has said nothing.
        tree.check_publishable(progress)
    found = find_variants(project.root)
    return [each for each in found if each.name in built or is_foreign(each, project.manifest)]


def _chosen(variants: list[VariantFolder], only: Sequence[str]) -> list[VariantFolder]:
    chosen = [each for each in variants if is_selected(each.name, only)]
    if not chosen:
        raise UsageError(
            f"There is no built variant to publish{' that matches --only' if variants else ''}.",
            "`hubkernels build` fills build/, and --from adds variants that were built elsewhere.",
        )
    return chosen


def _source(project: Project, variants: list[VariantFolder], is_wanted: bool, progress: Progress) -> Files:
    built_from = {each.metadata.source for each in variants if each.metadata.source}
    if built_from and built_from != {builder.source_hash(project)}:
        progress.note("The source has changed since these variants were built: the release goes without it.")
        return {}
    source = source_files(project) if is_wanted and not project.manifest.foreign_framework else {}
    refuse_outside_links(project, [project.root / name for name in source])
    return {f"{SOURCE_FOLDER}/{name}": content for name, content in source.items()}


def _assemble(
    release: Release, tree: SourceTree, variants: list[VariantFolder], files: Files, progress: Progress
) -> None:
    stage(tree.project, variants, files, release.folder)

    progress.activity("Checking the variants")
    report = check_folder(release.folder, progress)
    report.raise_for_errors()
    if warnings := report.describe("warning"):
        progress.note(warnings)
    progress.note(f"Checked {len(variants)} variant{'s' * (len(variants) > 1)}.")
    if (release.folder / CASES_FOLDER).exists():
        from hubkernels.golden.reference import make_golden

        progress.activity("Computing the golden vectors")
        if golden := make_golden(tree.project.root, tree.ignored):
            (release.folder / GOLDEN_FILE).write_bytes(golden)


def _add_benchmark(release: Release, report: BenchReport) -> None:
    from hubkernels.benchmark.plot import plot

    report.raise_for_failures()
    names = [each.name for each in release.variants]
    if report.kernel != release.general.name or report.variant not in names:
        raise UsageError(
            f"The benchmark is of {report.kernel}, {report.variant}, which is not in this release.",
            "Measure one of its variants with `hubkernels bench --output FILE.json`.",
        )
    (release.folder / REPORT_FILE).parent.mkdir()
    (release.folder / REPORT_FILE).write_bytes(report.to_json().encode())
    (release.folder / PLOT_FILE).write_bytes(plot(report, "svg"))


def _load_back(release: Release, to: Destination, done: Upload, *, is_public: bool) -> Trial:
    to.hub.progress.activity(f"Loading {to.repo_id} back with the stock client")
    try:
        return load_back(release, to.hub, to.repo_id, str(done.commit), is_public=is_public)
    except VerifyError as error:
        remedy = "Publish again to retry."
        if not done.pull_request and (version := version_of(to.branch)) is not None:
            remedy += f" `hubkernels rollback {to.repo_id} --version {version}` withdraws it."
        raise VerifyError(
            f"The release is on the hub as {done.commit}, but it failed when loaded back. {error.cause}",
            remedy,
        ) from error


def _setup(directory: Path | None, endpoint: str, private: bool) -> list[str]:
    lines = []
    if directory:
        lines.append(f"hubkernels serve {shlex.quote(str(directory))} &")
        endpoint = "http://127.0.0.1:8765"
    if endpoint != "https://huggingface.co":
        lines.append(f"export HF_ENDPOINT={shlex.quote(endpoint)}")
    if private:
        lines.append("export HF_TOKEN=...  # It is private.")
    return lines
