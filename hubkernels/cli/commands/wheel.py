from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, show_progress
from hubkernels.options import ExtensionOptions


@flags.add(flags.EXTENSION)
def wheel(
    path: Annotated[
        list[str] | None,
        Argument(
            metavar="[SOURCE]...",
            help="A package's or kernel's folder, a git+ URL, an archive, a name on the index, or .cu and"
            " .cpp files. Default: the current folder.",
        ),
    ] = None,
    requirements: Annotated[
        list[Path] | None,
        Option("--requirement", "-r", metavar="FILE", help="Build what pip would compile of it. Repeatable."),
    ] = None,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where the wheels go.")] = Path("dist"),
    extra: Annotated[
        list[str] | None,
        Option("--with", metavar="PACKAGE", help="What the build needs and does not declare. Repeatable."),
    ] = None,
    repo: Annotated[
        str | None,
        Option("--repo", metavar="OWNER/NAME", help="Upload the wheels to this public model repo."),
    ] = None,
    hub: flags.Hub = None,
    allow_private: flags.AllowPrivate = False,
    as_json: flags.Json = False,
    **options: Unpack[ExtensionOptions],
) -> None:
    """Build torch extensions or a kernel project into wheels."""
    with show_progress() as progress:
        wheels = hubkernels.build_wheels(
            path or ([] if requirements else ["."]),
            requirements=requirements or [],
            out=out,
            build_requirements=extra,
            repo=repo,
            hub=hub,
            allow_private=allow_private,
            progress=progress,
            **options,
        )
    if as_json:
        return print_json(wheels[0] if len(wheels) == 1 and not requirements else wheels)
    if not wheels:
        return print("Nothing there needs a compiler.")
    for built in wheels:
        facts = {"CUDA": built.cuda, "Python": built.python, "architectures": " ".join(built.architectures)}
        print(built.path)
        print(
            ", ".join(
                [built.torch or "no torch", *(f"{name} {value}" for name, value in facts.items() if value)]
            )
        )
    upload = "" if repo else f"upload {'it' if len(wheels) == 1 else 'them'} to a Hub repo OWNER/REPO, and "
    print(f"\nFor a Space, {upload}add to requirements.txt:")
    print("\n".join(dict.fromkeys(line for built in wheels for line in built.requirements)))
    if python := next((built.python for built in wheels if built.python), None):
        print(f'\nand to the front matter of README.md:\npython_version: "{python}"')
