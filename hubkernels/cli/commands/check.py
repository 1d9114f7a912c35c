from typing import Annotated

from typer import Option

from hubkernels.cli import options
from hubkernels.cli.output import print_json, print_table, show_progress


def check(
    target: options.Target,
    hub: options.Hub = None,
    version: options.KernelVersion = None,
    strict: Annotated[bool, Option("--strict", help="Count warnings as errors.")] = False,
    json: options.Json = False,
) -> None:
    """Audit variants, yours or anyone's, without running them."""
    from hubkernels import api

    with show_progress() as progress:
        report = api.check(target, hub=hub, version=version, strict=strict, progress=progress)
    if json:
        variants = [{"passed": variant.passed, **vars(variant)} for variant in report.variants]
        print_json({"passed": report.passed, "variants": variants})
    else:
        rows = [
            (
                each.name,
                "passed" if each.passed else "failed",
                " ".join(each.architectures),
                "; ".join(each.gpus),
            )
            for each in report.variants
        ]
        print_table(["Variant", "Result", "Architectures", "GPUs"], rows)
        if report.findings:
            print(f"\n{report.describe('error', 'warning')}")
    report.raise_for_errors(listed=False)
