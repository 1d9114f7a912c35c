from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_table, show_progress

_FLAGS = {
    "against": flag(list[str], "--against PATH_OR_REPO", "Another kernel with the same functions."),
    "functions": flag(list[str], "--function GLOB", "Only functions whose name matches."),
    "labels": flag(list[str], "--label TEXT", "Only shapes whose label holds this."),
    "passes": flag(list[str], "--pass PASS", "Only forward, backward or forward+backward."),
    "device": flag(Literal["cpu", "cuda"], "--device", "Default: the GPU, if the variant runs on one here."),
    "compile_budget": flag(
        int,
        "--compile-budget SECONDS",
        "Time for torch.compile in all. 0 leaves it out. Default: 600.",
        least=0,
    ),
    "cases": flag(str, "--cases PATH", "A file or folder of benchmarks, instead of the kernel's own."),
}


@flags.add(_FLAGS | flags.ON_HUB)
def bench(
    target: flags.Target,
    output: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Also write a .json, .md, .svg or .png. Repeatable.")
    ] = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Time a kernel beside the memory floor, eager torch and torch.compile."""
    from hubkernels.benchmark.files import ReportFiles
    from hubkernels.benchmark.table import tables

    files = ReportFiles(output or [])
    with show_progress() as progress:
        report = hubkernels.bench(target, progress=progress, after_row=files.write_text, **options)
    if json:
        print(report.to_json())
    else:
        print(report.caption)
        for table in tables(report):
            print(f"\n{table.title}")
            print_table(table.header, table.rows)
            for note in table.notes:
                print(note)
    files.write_plots(report)
    report.raise_for_failures()
