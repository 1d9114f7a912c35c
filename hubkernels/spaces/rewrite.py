"""Changes lines of the requirements, and leaves every other byte of their files as it is."""

import difflib
import os
import re
import shutil
from pathlib import Path

from hubkernels.errors import ProjectError
from hubkernels.redaction import without_secrets
from hubkernels.release.card import FRONT_MATTER
from hubkernels.sources.requirements_file import Place, TextFile
from hubkernels.spaces.checkout import README, REQUIREMENTS, Checkout
from hubkernels.targets.version import Version


class Rewrite:
    """Made before the long builds, so that it can tell whether the user has edited a file since."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.main = checkout, checkout.folder / REQUIREMENTS
        self.has_written = False
        lines = [*checkout.requirements.lines, *checkout.requirements.constraints]
        self.originals = {file: _read(file) for file in {self.main, *(line.file for line in lines)}}
        # Of each file. A replacement fills as many items as it replaces, so the others keep their numbers.
        self.lines = {file: each.text.splitlines(keepends=True) for file, each in self.originals.items()}
        self.appended: list[str] = []

    def replace(self, place: Place, text: str) -> None:
        lines = self.lines[place.file]
        last = lines[place.last - 1]
        ending = last.removeprefix(last.splitlines()[0])
        lines[place.number - 1 : place.last] = [""] * (place.last - place.number) + [text + ending]

    def append(self, text: str) -> None:
        if text not in self.appended:
            self.appended.append(text)

    def set_python(self, python: Version) -> None:
        """Adds `python_version` at the end of the front matter."""
        readme = self.checkout.folder / README
        text = self.originals.setdefault(readme, _read(readme)).text
        setting = f'python_version: "{python}"'
        if found := FRONT_MATTER.match(text):
            ending = "\r\n" if "\r\n" in found[0] else "\n"
            self.lines[readme] = [text[: found.start(2)], setting + ending, text[found.start(2) :]]
        else:
            self.lines[readme] = [f"---\n{setting}\n---\n", text]

    @property
    def texts(self) -> dict[Path, str]:
        """The new text of each file that changes."""
        texts = {file: "".join(lines) for file, lines in sorted(self.lines.items())}
        if self.appended:
            found = re.search(r"\r\n|\n|\r", self.originals[self.main].text)
            texts[self.main] = _extended(texts[self.main], self.appended, found[0] if found else "\n")
        return {file: text for file, text in texts.items() if text != self.originals[file].text}

    def diff(self) -> str:
        """With no lines of context and no credentials: it is shown, and ends up in logs."""
        lines: list[str] = []
        for file, text in self.texts.items():
            name = self.checkout.relative(file)
            before, after = self.originals[file].text.splitlines(), text.splitlines()
            lines += difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=0, lineterm="")
        return without_secrets("\n".join(lines))

    def check_writable(self, file: Path) -> None:
        real = file.resolve()
        if not real.is_relative_to(self.checkout.folder):
            raise ProjectError(f"{file} lies outside the Space.", f"Put its lines into {REQUIREMENTS}.")
        if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
            raise ProjectError(f"Cannot write to {file}.", "Check your rights there.")

    def write(self) -> None:
        """Each file is replaced in one step, and only once all are ready, so none is ever half written."""
        ready: dict[Path, Path] = {}
        try:
            for file, text in self.texts.items():
                original = self.originals[file]
                self.check_writable(file)
                if _read(file) != original:
                    raise ProjectError(
                        f"{file} was edited meanwhile, so it is left as it is.",
                        "Run this again. The wheels are uploaded, and will not be built again.",
                    )
                real = file.resolve()  # A link stays one.
                ready[real] = real.with_name(f".{real.name}.{os.getpid()}")
                ready[real].write_bytes(text.encode(original.encoding))
                if real.exists():
                    shutil.copymode(real, ready[real])
            for real, new in ready.items():
                self.has_written = True
                new.replace(real)
        finally:
            for new in ready.values():
                new.unlink(missing_ok=True)


def _extended(text: str, lines: list[str], ending: str) -> str:
    if text and not text.endswith(("\n", "\r")):
        text += ending
    if text.rstrip("\r\n").endswith("\\"):
        text += ending  # Or the last line would be continued by ours.
    return text + "".join(line + ending for line in lines)


def _read(file: Path) -> TextFile:
    return TextFile.read(file) if file.exists() else TextFile("", "utf-8")
