"""`run`: any command, with our compilers on its path."""

import os
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from hubkernels.compile.compilers import Compilers, report_changes
from hubkernels.compile.disassemblers import add_disassemblers
from hubkernels.compile.supervisor import Supervisor
from hubkernels.errors import UsageError, file_error
from hubkernels.options import ExtensionOptions, refuse_unknown
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import Settings, read_settings
from hubkernels.targets.extension import Target, extension_target
from hubkernels.targets.machine import this_machine
from hubkernels.toolchain.importable_torch import linked_torch
from hubkernels.toolchain.python import interpreter
from hubkernels.toolchain.store import installed, keep, using_toolchains
from hubkernels.wheel.abi import bridged, lacking
from hubkernels.wheel.environment import Environment, headers_lacking_in, install_base, with_torch_for_cmake
from hubkernels.wheel.failures import find_gaps


def run(command: Sequence[str], *, progress: Progress = SILENT, **options: Unpack[ExtensionOptions]) -> int:
    """Run a command with gcc, nvcc and CUDA_HOME from our toolchain, and return its exit code.

    The command has this process's input and output. If the call is interrupted, or the process dies, the
    command ends with all that it started.
    """
    refuse_unknown(options, ExtensionOptions)
    return run_with(command, read_settings().override(**options), progress)


@using_toolchains()
def run_with(
    command: Sequence[str],
    settings: Settings,
    progress: Progress,
    on_start: Callable[["subprocess.Popen[bytes]"], None] | None = None,
) -> int:
    """`on_start` is given a process that passes SIGTERM and SIGHUP on to the command."""
    if isinstance(command, str) or not command:
        raise UsageError("The command must be a list of words.", 'Write it as ["pip", "install", "."].')
    if settings.patch:
        raise UsageError(
            "`run` makes no copy of a source to patch.", "Use `--patch` with `hubkernels wheel`."
        )
    if settings.config_settings:
        raise UsageError("`run` calls no backend itself.", "Give `--config-settings` to pip, after the `--`.")
    target = extension_target(settings, progress)
    if target.is_cross:
        raise UsageError(
            f"`run` builds for this machine, and that hardware is {target.machine}.",
            "Name only its GPU, with `--arch`, or use `hubkernels wheel`.",
        )
    if settings.abi == "stable":  # "auto" means ATen, since falling back would run the command again.
        target = bridged(target)
    target.check()

    if is_own_python := _own_python_serves(target, settings):
        # A build for this Python must suit its torch, unless the user names GPUs to build for.
        pretends = _has_same_cuda(target) or bool(settings.archs)
        torch, moved = linked_torch(SILENT), _python_headers(target, progress)
        headers = headers_lacking_in(torch, target, progress) if pretends else ()
        variables = with_torch_for_cmake(os.environ, torch)
    else:
        base = install_base(target, progress)
        name = f"run-{replace(target, bridged=False).label}-python-{target.python}"
        root = installed(name, repr(base), lambda new, _: Environment(new, base).create(), SILENT, local=True)
        keep(root)
        progress.note(f"`python` and `pip` are those of {root}, which has {target}")
        pretends, moved, headers = True, {}, base.headers
        variables = Environment(root, base).variables(os.environ)
        variables["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")

    settings = replace(settings, include=(*settings.include, *headers))
    compilers = Compilers(target, settings, portable=not is_own_python, moved=moved, progress=progress)
    supervisor = Supervisor(settings, None, progress)
    try:
        with tempfile.TemporaryDirectory(prefix="hubkernels-") as session:
            pretend = "setup" if pretends else None
            variables = compilers.start_session(Path(session), Path.cwd(), supervisor, variables, pretend)
            add_disassemblers(variables, Path(session, "disassemblers"), target.cuda)
            code = supervisor.run(command, variables, on_start=on_start)
            report_changes(Path(session), progress)
            if code and target.bridged and (gaps := find_gaps(supervisor.finished, target)):
                progress.note(str(lacking(gaps)))
            if (code or supervisor.finished) and (flag := _flag_against_isolation(command)):
                progress.note(
                    "warning: this command builds in an environment of its own, with no torch or another one."
                    f" For a torch extension, add `{flag}`, or use `hubkernels wheel`."
                )
            return code
    except OSError as error:
        if error.filename == command[0]:
            raise UsageError(f"Cannot run {command[0]!r}: {error.strerror}.", "Check its name.") from None
        raise file_error(error) from error


def _flag_against_isolation(command: Sequence[str]) -> str | None:
    """The flag that an installer in the command lacks, if it has one. A shell's script counts too."""
    text = " ".join(map(str, command))
    if (
        "-isolation" in text
        or "PIP_NO_BUILD_ISOLATION" in os.environ
        or "UV_NO_BUILD_ISOLATION" in os.environ
    ):
        return None
    if re.search(r"\b(pip[\d.]* (-\S+ )*(install|wheel)|uv (build|sync|add))\b", text):
        return "--no-build-isolation"
    if re.search(r"-m build\b|\bpyproject-build\b", text) and "-n" not in text.split():
        return "--no-isolation"
    return None


def _own_python_serves(target: Target, settings: Settings) -> bool:
    """It does unless it lacks the torch that was asked for. Another `--cuda` alone asks only for an nvcc."""
    here = this_machine()
    if (here.torch_version, here.python_version) != (target.torch, target.python):
        return False
    return _has_same_cuda(target) or not (settings.torch or settings.hardware)


def _has_same_cuda(target: Target) -> bool:
    own = this_machine().cuda
    if own and target.cuda:
        return own.major == target.cuda.major
    return not own and not target.cuda


def _python_headers(target: Target, progress: Progress) -> dict[str, str]:
    """A distribution's Python comes without headers, or with some that only its own compiler can read."""
    own = sysconfig.get_path("include")
    if Path(own, "Python.h").exists() and not own.startswith("/usr/include/"):
        return {}
    return {own: str(interpreter(target.python, progress).include)}
