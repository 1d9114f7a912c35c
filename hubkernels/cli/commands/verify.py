from typing import Any, Literal

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_table, show_progress

_FLAGS = {
    "cases": flag(str, "--cases PATH", "Cases or golden vectors to run instead of the kernel's own."),
    "device": flag(
        Literal["cpu", "cuda"], "--device", "Only this device. Default: all that the variant runs on."
    ),
}


@flags.add(flags.ON_HUB | _FLAGS)
def verify(target: flags.Target, json: flags.Json = False, **options: Any) -> None:
    """Run a kernel here against its golden vectors, forward and backward."""
    with show_progress() as progress:
        verification = hubkernels.verify(target, progress=progress, **options)
    if json:
        print_json({"passed": verification.passed, **vars(verification)})
    else:
        rows = []
        for each in verification.results:
            backward = "yes" if each.backward else "no"
            rows.append((each.function, each.label, each.device, backward, each.status, each.detail))
        print_table(["Function", "Case", "Device", "Backward", "Result", ""], rows)
        print(verification.summary)
    verification.raise_unless_proven()
