from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, show_progress
from hubkernels.targets.processors import AARCH64

_FLAGS = {
    "build_requirements": flags.WITH,
    "name": flag(str, "--name NAME", "For the module that source files make. Default: the file's name."),
    "repo": flag(str, "--repo OWNER/NAME", "Upload the wheels to this public model repo."),
    "hub": flags.HUB,
    "allow_private": flags.ALLOW_PRIVATE,
}


@flags.add(_FLAGS | flags.WHEEL)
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
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Build torch extensions or a kernel project into wheels."""
    sources, files = path or ([] if requirements else ["."]), requirements or []
    with show_progress() as progress:
        wheels = hubkernels.build_wheels(sources, requirements=files, out=out, progress=progress, **options)
    if as_json:
        return print_json(wheels[0] if len(wheels) == 1 and not requirements else wheels)
    if not wheels:
        return print("Nothing there needs a compiler.")
    for built in wheels:
        cuda = f"CUDA {built.cuda}" if built.cuda else "every CUDA" if built.architectures else ""
        python = f"Python {built.python}" if built.python else "every Python"
        gpus = " ".join(["architectures", *built.architectures]) if built.architectures else ""
        print(built.path)
        print(", ".join(filter(None, [built.torch or "no torch", cuda, python, gpus])))
    # A Space takes one wheel of each package. The first is the one for the torch and Python of the options.
    firsts: dict[tuple[str, str | None], hubkernels.BuiltWheel] = {}
    for built in wheels:
        firsts.setdefault((built.path.name.partition("-")[0], built.machine), built)
    wheels = list(firsts.values())
    them = "it" if len(wheels) == 1 else "them"
    upload = "" if options.get("repo") else f"upload {them} to a Hub repo OWNER/REPO, and "
    for_spaces = [built for built in wheels if built.machine != AARCH64]
    users = "a Space" if for_spaces == wheels else "a Space and for Arm" if for_spaces else "Arm"
    print(f"\nFor {users}, {upload}add to requirements.txt:")
    print("\n".join(dict.fromkeys(line for built in wheels for line in built.requirements)))
    if needed := next((built.python for built in for_spaces if built.python), None):
        print(f'\nand to the front matter of README.md:\npython_version: "{needed}"')
