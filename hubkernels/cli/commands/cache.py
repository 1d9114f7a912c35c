from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer
from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_table, show_progress
from hubkernels.options import MatrixOptions
from hubkernels.paths import cache_dir

cache = Typer(help="Show, prefetch and prune compilers and objects.", rich_markup_mode=None)


@cache.callback(invoke_without_command=True)
def _show_by_default(context: Context, as_json: flags.Json = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@cache.command()
def show(as_json: flags.Json = False) -> None:
    """List what the cache holds. HUBKERNELS_CACHE moves it."""
    _print(hubkernels.cache_entries(), "in", as_json)


@cache.command()
@flags.add(flags.of(MatrixOptions))
def prefetch(
    project: flags.Project = Path(), as_json: flags.Json = False, **options: Unpack[MatrixOptions]
) -> None:
    """Download all that the project's build needs, so that it runs with no network."""
    with show_progress() as progress:
        names = hubkernels.prefetch(project, progress=progress, **options)
    if as_json:
        return print_json({"installed": names})
    print_table(("Installed",), ([name] for name in names))


@cache.command()
def prune(
    days: Annotated[int, Option(min=0, help="Remove what was last used this many days ago or more.")] = 30,
    everything: Annotated[bool, Option("--all", help="Remove everything.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Remove what is no longer used."""
    _print(hubkernels.prune_cache(0 if everything else days), "removed from", as_json)


def _print(entries: "list[hubkernels.CacheEntry]", where: str, as_json: bool) -> None:
    total = sum(entry.size for entry in entries)
    if as_json:
        return print_json({"path": cache_dir(), "size": total, "entries": entries})
    if entries:
        rows = ((e.path.name, e.kind, f"{e.size / 1e6:.0f} MB", e.days_unused) for e in entries)
        print_table(("Name", "Kind", "Size", "Days unused"), rows)
    print(f"{total / 1e6:.0f} MB {where} {cache_dir()}")
