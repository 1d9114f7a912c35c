from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hubkernels.cli import options
from hubkernels.cli.output import print_json, print_table, show_progress


def verify(
    target: options.Target,
    hub: options.Hub = None,
    version: options.KernelVersion = None,
    cases: Annotated[
        Path | None,
        Option(metavar="PATH", help="Cases or golden vectors to run instead of the kernel's own."),
    ] = None,
    device: Annotated[
        Literal["cpu", "cuda"] | None, Option(help="Only this device. Default: all that the variant runs on.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Run a kernel here against its golden vectors, forward and backward."""
    from hubkernels.remote import locate

    with show_progress() as progress, locate(target, hub, version, progress, fitting=True) as folder:
        from hubkernels.harness.verify import verify_folder

        verification = verify_folder(folder, cases=cases, device=device, progress=progress)
    if json:
        print_json({"passed": verification.passed, **vars(verification)})
    else:
        rows = [
            (
                each.function,
                each.label,
                each.device,
                "yes" if each.backward else "no",
                each.status,
                each.detail,
            )
            for each in verification.results
        ]
        print_table(["Function", "Case", "Device", "Backward", "Result", ""], rows)
        print(verification.summary)
    verification.raise_unless_proven()
