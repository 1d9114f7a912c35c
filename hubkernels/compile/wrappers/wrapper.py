"""What runs when a package calls gcc, g++, nvcc or ninja: it mends the command line and takes its turn.

It starts for every file, so it imports little.
"""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from hubkernels.compile.processor import for_machine, machine_notes, processor_notes
from hubkernels.compile.turn import TurnRequest, take_turn
from hubkernels.compile.wrappers.arguments import (
    Invocation,
    Recipe,
    command_for,
    read_invocation,
    scan_for,
    with_header_list,
    without_folders,
)
from hubkernels.compile.wrappers.input_lists import listing_inputs, prerequisites, with_linker_list
from hubkernels.compile.wrappers.passes import PASS, is_for_this_pass, run_ninja
from hubkernels.compile.wrappers.survey import Survey

SESSION = "HUBKERNELS_SESSION"  # Names the folder that holds the recipe and the compilers' logs.
RECIPE = "recipe.json"
NOTES = "notes.txt"  # What the wrappers changed that the user should know of, a line each.
_NESTED = "HUBKERNELS_NESTED"  # Set below a compiler: nvcc calls g++, within its own turn.
# CMake and Meson try the compiler out in folders of these names, and expect some tries to fail.
_PROBE_FOLDERS = ("CMakeTmp", "CMakeScratch", "CompilerId", "meson-private")
_LARGEST_PROBE = 1000  # Bytes. What Cython and the like generate is far larger.
_NO_PROGRAM = {"-shared", "--shared", "-r", "-dlink", "--device-link", "-lib"}
_IF_IT_IS_A_TEST = "If that tests for a feature such as OpenMP, only a build on Arm has the feature"
# nvcc only warns of a call from GPU code to a function for the host, and the kernel then gives wrong results.
_HOST_CALL = re.compile(rb"(?m)^.*warning #2001[14]-D.*")
_NEEDS_STANDARD = re.compile(r"#error.*C\+\+ ?(17|20)")  # The headers of torch and of the bridge say so.


def main() -> None:
    tool, *arguments = sys.argv[1:]
    session = Path(os.environ[SESSION])
    recipe = Recipe(**json.loads((session / RECIPE).read_bytes()))
    if tool == "ninja":
        run_ninja([recipe.programs[tool], *arguments], recipe)
    # nvcc passes on the flags that its host compiler needs. Only a link still has to know of the bridge.
    if _NESTED in os.environ:
        bridge = recipe.bridge if "-shared" in arguments else []
        recipe = replace(recipe, cxx_flags=[], limited_api=[], bridge=bridge)
    elif not _asks_about_flags(read_invocation(arguments), session):
        for text in machine_notes(arguments, recipe.machine):
            _note(session, text)
        arguments = for_machine(arguments, recipe.machine)

    invocation, command = read_invocation(arguments), command_for(tool, arguments, recipe)
    environment = {**os.environ, _NESTED: "1"}
    is_work = invocation.links or (invocation.sources and "-E" not in arguments)
    # What reads its source from standard input could not be retried, so it takes no turn either.
    if not is_work or _NESTED in os.environ or "-" in arguments:
        os.execve(command[0], command, environment)

    log = session / f"{os.getpid()}-{time.monotonic_ns()}.log"
    request = _request(invocation, recipe, log)

    def run(command: list[str]) -> int:
        code = take_turn(request, command, environment, log_stdout=False)
        if code and request.counts and not invocation.links:
            code = _retry_old_code(request, command, environment, session) and code
        return code

    survey = Survey(session, request, scan_for(tool, arguments, recipe), environment)
    if survey.stands_in(run):
        return
    if PASS in os.environ and not is_for_this_pass(request, survey.scan, environment):
        return
    if recipe.portable and request.counts:
        for text in processor_notes(arguments, recipe.machine):
            _note(session, text)
    if recipe.is_cross and request.counts and invocation.links and _NO_PROGRAM.isdisjoint(arguments):
        _note(session, f"the build links a program, which cannot run here. {_IF_IT_IS_A_TEST}")
    if recipe.per_python and not invocation.links:
        command = without_folders(command, _unread(recipe.per_python, survey.scan, environment))
    command = _launched(tool, command, invocation, recipe, str(log.with_suffix(".d")))
    if tool == "nvcc":
        environment["CCACHE_DEPEND"] = "1"
    with listing_inputs(session, request, command, survey.scan, environment):
        code = run(command)
    if code and recipe.keep_going and recipe.portable and survey.takes_over(run):
        return
    said = log.read_bytes()
    if not code and (dropped := _HOST_CALL.search(said)):
        warning = dropped[0].decode(errors="replace")[:300]
        _note(session, f"nvcc leaves out any GPU code of {request.label} that makes this call: {warning}")
    sys.stderr.buffer.write(said)
    if not code:
        log.unlink()
    sys.exit(code)


def _asks_about_flags(invocation: Invocation, session: Path) -> bool:
    """A build that tries -mavx2 on a small file of its own making must hear that the compiler lacks it."""
    if not invocation.sources:
        return not invocation.objects
    source = _absolute(invocation.sources[0])
    if any(part.startswith(_PROBE_FOLDERS) for part in source.parts) or not source.is_file():
        return True
    is_new = source.stat().st_mtime_ns > (session / RECIPE).stat().st_mtime_ns
    return is_new and source.suffix != ".cu" and source.stat().st_size < _LARGEST_PROBE


def _launched(tool: str, command: list[str], invocation: Invocation, recipe: Recipe, spare: str) -> list[str]:
    """Adds the launcher, and asks for a list of the files that are read. `spare` can take that list.

    ccache gets nvcc only in its depend mode, which needs the list. Otherwise it takes two compiles for the
    same if `nvcc -E` prints the same. That shows only the code for one GPU, so a change to the host's code
    or to another GPU's would be lost.
    """
    if invocation.links:
        return command if tool == "nvcc" else with_linker_list(command, spare)
    if len(invocation.sources) == 1 and invocation.output and ("-c" in command or "-dc" in command):
        return [*recipe.launcher, *with_header_list(command, spare)]
    is_ccache = recipe.launcher and Path(recipe.launcher[0]).name == "ccache"
    return command if tool == "nvcc" and is_ccache else [*recipe.launcher, *command]


def _unread(folders: list[str], scan: list[str], environment: dict[str, str]) -> list[str]:
    """Those that the file takes no header from. Without them, one object in ccache serves each Python."""
    done = subprocess.run(scan, env=environment, capture_output=True)
    headers = "\n".join(prerequisites(os.fsdecode(done.stdout)))
    return [] if done.returncode else [folder for folder in folders if f"{folder}/" not in headers]


def _retry_old_code(
    request: TurnRequest, command: list[str], environment: dict[str, str], session: Path
) -> int:
    """Adds the newer C++ or the standard headers that a file needs. Returns 0 if it compiles then."""
    from hubkernels.compile.wrappers.missing_includes import forgotten_headers

    standard, added = "", list[str]()
    while True:  # A compiler stops after some errors, so a further try can show more.
        said = Path(request.log).read_text("utf-8", errors="replace")
        if (needed := _NEEDS_STANDARD.search(said)) and needed[1] > standard:
            standard = needed[1]
            command = [*command, f"-std=c++{standard}"]
        elif more := [name for name in forgotten_headers(said, request.sources[0]) if name not in added]:
            added += more
            command = [*command, *(word for name in more for word in ("-include", name))]
        else:
            return 1
        if not take_turn(request, command, environment, log_stdout=False):
            break
    if standard:
        _note(
            session, f"the package's C++ is too old for torch, so files that need it got -std=c++{standard}"
        )
    if added:
        _note(session, f"{request.label} does not include <{'>, <'.join(added)}>, so we did")
    return 0


def _note(session: Path, text: str) -> None:
    with (session / NOTES).open("ab") as notes:
        notes.write(os.fsencode(f"{text}\n"))


def _request(invocation: Invocation, recipe: Recipe, log: Path) -> TurnRequest:
    usual = "a.out" if invocation.links else f"{Path(invocation.sources[0]).stem}.o"
    output = _absolute(invocation.output or usual)
    sources = [_absolute(name) for name in invocation.sources]
    if invocation.links:
        label = f"link {output.name}"
    elif sources[0].is_relative_to(recipe.root):
        label = str(sources[0].relative_to(recipe.root))
    else:
        label = sources[0].name
    folders = [folder for path in (output, *sources) for folder in path.parts]
    return TurnRequest(
        label=label,
        output=str(output),
        log=str(log),
        memory=recipe.memory,
        links=invocation.links,
        counts=not any(folder.startswith(_PROBE_FOLDERS) for folder in folders),
        sources=[str(source) for source in sources],
        objects=[str(_absolute(name)) for name in invocation.objects],
    )


def _absolute(name: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / name))
