"""What the compilers have to say about the project's own files."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hubkernels.builder.plan import Plan
from hubkernels.builder.workspace import Workspace
from hubkernels.compile.workspace import PRIVATE

_SHOWN = 20
_QUOTED_LINES = 3
# gcc writes "file:line:column: warning:", and nvcc "file(line): warning #177-D:".
_LOCATED = re.compile(r"(?P<file>\S.*?)(?::\d+(?::\d+)?|\(\d+\)): (?:warning\b|note: '#pragma message)")
# Such as "nvcc warning : ...", "cc1plus: warning: ..." and the "ptxas info : ..." of -res-usage.
_UNLOCATED = re.compile(r"\S+?:? (?:warning|info) *:")


def own_messages(log: str, root: Path) -> list[str]:
    """Each with the lines of source that it quotes. Those about other people's headers are left out."""
    from hubkernels.compile.diagnosis import without_colour  # A build with nothing to do is spared it.

    messages: list[list[str]] = []
    is_open = False  # Indented lines belong to the last message.
    for line in without_colour(log).splitlines():
        if line.startswith(" "):
            if is_open and len(messages[-1]) <= _QUOTED_LINES:
                messages[-1].append(line)
            continue
        located = _LOCATED.match(line)
        is_open = _is_own(located["file"], root) if located else bool(_UNLOCATED.match(line))
        if (
            is_open
            and line.startswith("ptxas info")
            and messages
            and messages[-1][0].startswith("ptxas info")
        ):
            messages[-1][0] += f"\n{line}"  # One file's report is one message.
        elif is_open:
            messages.append([line])
    return ["\n".join(lines) for lines in messages]


def record_messages(plan: Plan, workspace: Workspace) -> None:
    """Call it when the plan's steps are up to date. ccache writes a log as the compiler did."""
    messages = []
    for step in plan.steps:
        with suppress(FileNotFoundError):
            log = (workspace.folder / f"{step.output}.log").read_text("utf-8", errors="replace")
            messages += own_messages(log, workspace.tree.project.root)
    _record(plan, workspace).parent.mkdir(exist_ok=True)
    _record(plan, workspace).write_text(json.dumps(messages))


def show_messages(plans: Iterable[Plan], workspace: Workspace) -> None:
    """Also those of variants that were up to date, and each once, however many variants have it."""
    messages: dict[str, None] = {}
    for plan in plans:
        with suppress(OSError, ValueError):
            messages |= dict.fromkeys(json.loads(_record(plan, workspace).read_bytes()))
    limit = len(messages) if workspace.tree.project.settings.verbose else _SHOWN
    for message in list(messages)[:limit]:
        workspace.progress.note(message)
    if len(messages) > limit:
        workspace.progress.note(f"The compilers have {len(messages) - limit} more warnings: see --verbose.")


def _is_own(file: str, root: Path) -> bool:
    if Path(file).is_absolute():
        return Path(file).is_relative_to(root) and f"/{PRIVATE}/" not in file
    return PRIVATE not in Path(file).parts


def _record(plan: Plan, workspace: Workspace) -> Path:
    return workspace.folder / PRIVATE / "messages" / f"{plan.target.variant.name}.json"
