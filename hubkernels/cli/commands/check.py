from typing import Annotated, Any, cast

from typer import Argument

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress

_FLAGS = {
    "hardware": flags.MATRIX["hardware"],
    **flags.ON_HUB,
    "strict": flag(bool, "--strict", "Count warnings as errors."),
    **flags.FOR_A_SPACE,
}


@flags.add(_FLAGS)
def check(
    target: Annotated[
        str,
        Argument(
            metavar="PATH_OR_REPO", help="A project, build or variant folder, a wheel, a Space, or ORG/NAME."
        ),
    ],
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Audit variants, a wheel or a Space, yours or anyone's. Only `--try` runs any of its code."""
    with show_progress() as progress:
        report = hubkernels.check(target, progress=progress, **options)
    space = cast("hubkernels.SpaceReport", report) if hasattr(report, "runtime") else None
    if space and json:
        fields = "passed", "runtime", "findings", "limits", "served_page"
        print_json({field: getattr(space, field) for field in fields})
    elif space:
        findings = space.describe("error", "warning") or "No line is known to fail."
        print_lines(space.runtime, "", findings, "", space.limits)
    elif json:
        keys = "name", "passed", "path", "architectures", "gpus", "findings"
        variants = [{key: getattr(variant, key) for key in keys} for variant in report.variants]
        print_json({"passed": report.passed, "variants": variants, "hardware": report.fits})
    else:
        rows = []
        for each in report.variants:
            result = "passed" if each.passed else "failed"
            rows.append((each.name, result, " ".join(each.architectures), "; ".join(each.gpus)))
        print_table(["Variant", "Result", "Architectures", "GPUs"], rows)
        if report.fits:
            fits = []
            for fit in report.fits:
                fits.append(
                    (fit.hardware, "yes" if fit.runs else "no", fit.variant, fit.versions, fit.detail)
                )
            print()
            print_table(["Hardware", "Runs", "Variant", "With", ""], fits)
        if report.findings:
            print(f"\n{report.describe('error', 'warning')}")
    report.raise_for_errors(listed=False)
