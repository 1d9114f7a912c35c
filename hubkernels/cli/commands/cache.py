from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option, Typer

from hubkernels.cli import options
from hubkernels.cli.output import print_json, print_table, show_progress

if TYPE_CHECKING:
    from hubkernels.builder.cache import Entry

cache = Typer(help="Show, prefetch and prune compilers and objects.", rich_markup_mode=None)


@cache.callback(invoke_without_command=True)
def _show_by_default(context: Context, as_json: options.Json = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@cache.command()
def show(as_json: options.Json = False) -> None:
    """List what the cache holds. HUBKERNELS_CACHE moves it."""
    from hubkernels.builder.cache import entries

    _print(entries(), "in", as_json)


@cache.command()
def prefetch(
    project: options.Project = Path(),
    only: options.Only = None,
    hardware: options.For = None,
    torch: options.Torch = None,
    cuda: options.Cuda = None,
    machine: options.Machine = None,
    shard: options.Shard = None,
    as_json: options.Json = False,
) -> None:
    """Download all that the project's build needs, so that it runs with no network."""
    from hubkernels import builder
    from hubkernels.project.project import load_project

    loaded = load_project(project).override(
        only=only, hardware=hardware, torch=torch, cuda=cuda, machines=machine
    )
    with show_progress() as progress:
        names = builder.prefetch(loaded, shard, progress)
    if as_json:
        return print_json({"installed": names})
    print_table(("Installed",), ([name] for name in names))


@cache.command()
def prune(
    days: Annotated[int, Option(min=0, help="Remove what was last used this many days ago or more.")] = 30,
    everything: Annotated[bool, Option("--all", help="Remove everything.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove what is no longer used."""
    from hubkernels.builder import cache

    _print(cache.prune(0 if everything else days), "removed from", as_json)


def _print(entries: "list[Entry]", where: str, as_json: bool) -> None:
    from hubkernels.paths import cache_dir

    total = sum(entry.size for entry in entries)
    if as_json:
        return print_json({"path": cache_dir(), "size": total, "entries": entries})
    if entries:
        rows = ((e.path.name, e.kind, f"{e.size / 1e6:.0f} MB", e.days_unused) for e in entries)
        print_table(("Name", "Kind", "Size", "Days unused"), rows)
    print(f"{total / 1e6:.0f} MB {where} {cache_dir()}")
