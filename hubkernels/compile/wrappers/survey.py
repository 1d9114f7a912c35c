"""Lets a package's build run to its end without generating code, so that the gaps of all its files show.

Once a survey has begun, the wrappers only check each file's syntax. They leave an empty output and report
success, so any backend goes on through all its extensions. The supervisor still records every failure.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hubkernels.compile.turn import TurnRequest, take_turn

UNBRIDGED = b"TORCH_TARGET_VERSION is defined"  # The error of a header of torch that the bridge lacks.
_MARKER = "survey"

Run = Callable[[list[str]], int]


def begin(session: Path) -> None:
    (session / _MARKER).touch()


def has_begun(session: Path) -> bool:
    return (session / _MARKER).exists()


def scan_shows_torch(said: bytes) -> bool:
    """Whether a file uses torch, from the list of its headers. The bridge builds on torch/headeronly."""
    return UNBRIDGED in said or b"/torch/headeronly/" in said


@dataclass(frozen=True)
class Survey:
    """The part of one call of a compiler in it."""

    session: Path
    request: TurnRequest
    scan: list[str]  # The command that lists the file's headers. It has -M.
    environment: Mapping[str, str]

    def takes_over(self, run: Run) -> bool:
        """After the call has failed: if that was for a gap, a survey begins and stands in for the call."""
        from hubkernels import bridge  # Most calls never get here, and each pays for its imports.

        if not self.request.counts or not bridge.find_gaps(self._said().decode(errors="replace")):
            return False
        begin(self.session)
        return self.stands_in(run)

    def stands_in(self, run: Run) -> bool:
        """During a survey, checks the file with `run` and leaves an empty output. Otherwise it is false.

        Host code without torch is compiled and linked as usual, since the build may want to run it.
        """
        if not self.request.counts or not has_begun(self.session):
            return False
        if self.request.links:
            objects = [Path(name) for name in self.request.objects]
            if all(each.stat().st_size for each in objects if each.exists()):
                return False
        elif check := self._syntax_check():
            run(check)
        elif not self._is_nvcc:
            return False
        Path(self.request.output).write_bytes(b"")
        return True

    @property
    def _is_nvcc(self) -> bool:
        return Path(self.scan[0]).name == "nvcc"

    def _syntax_check(self) -> list[str] | None:
        """The command, with placeholders for the headers that the bridge lacks. None if it uses no torch."""
        from hubkernels import bridge

        folder = self.session / f"{zlib.crc32(self.request.output.encode(errors='replace'))}.placeholders"
        scan = [self.scan[0], f"-I{folder}", *self.scan[1:]]
        search = self.request._replace(label=f"The headers of {self.request.label}", output="", counts=False)
        while has_failed := take_turn(search, scan, self.environment, log_stdout=True):
            if not bridge.write_placeholders(bridge.find_gaps(self._said().decode(errors="replace")), folder):
                break
        if not has_failed and not scan_shows_torch(self._said()):
            return None
        words = [word for word in scan if word != "-M"]
        if self._is_nvcc:
            return [*words, *bridge.NVCC_FRONT_END, "-o", self.request.output]
        return [*words, "-fsyntax-only", "-fmax-errors=0", "-Wno-fatal-errors"]

    def _said(self) -> bytes:
        return Path(self.request.log).read_bytes()
