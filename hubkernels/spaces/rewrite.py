"""Changes lines of the requirements, and leaves every other byte of their files as it is."""

import difflib
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from hubkernels.errors import ProjectError
from hubkernels.redaction import without_secrets
from hubkernels.sources.requirements_file import Place, TextFile
from hubkernels.spaces.checkout import FRONT_MATTER, README, REQUIREMENTS, Checkout
from hubkernels.targets.version import Version


@dataclass
class _Draft:
    original: TextFile  # Empty if the file is new.
    replaced: dict[Place, str] = field(default_factory=dict)
    appended: list[str] = field(default_factory=list)
    heading: str = ""

    @property
    def after(self) -> str:
        lines = self.original.text.splitlines(keepends=True)
        for place in sorted(self.replaced, key=lambda each: -each.number):
            last = lines[place.last - 1]
            ending = last.removeprefix(last.splitlines()[0])
            lines[place.number - 1 : place.last] = [self.replaced[place] + ending]
        text = "".join(lines)
        found = re.search(r"\r\n|\n|\r", self.original.text)
        ending = found[0] if found else "\n"
        if self.appended and text and not text.endswith(("\n", "\r")):
            text += ending
        if self.appended and text.rstrip("\r\n").endswith("\\"):
            text += ending  # Or the last line would be continued by ours.
        return self.heading + text + "".join(line + ending for line in self.appended)


class Rewrite:
    """Made before the long builds, so that it can tell whether the user has edited a file since."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.main = checkout, checkout.folder / REQUIREMENTS
        self.has_written = False
        lines = [*checkout.requirements.lines, *checkout.requirements.constraints]
        self.drafts = {file: _Draft(_read(file)) for file in {self.main, *(line.file for line in lines)}}

    def replace(self, place: Place, text: str) -> None:
        self.drafts[place.file].replaced[Place(place.file, place.number, place.last)] = text

    def append(self, text: str) -> None:
        if text not in self.drafts[self.main].appended:
            self.drafts[self.main].appended.append(text)

    def set_python(self, python: Version) -> None:
        """Adds `python_version` at the end of the front matter."""
        readme = self.checkout.folder / README
        draft = self.drafts.setdefault(readme, _Draft(_read(readme)))
        setting = f'python_version: "{python}"'
        if found := FRONT_MATTER.match(draft.original.text):
            number = len(draft.original.text[: found.start(2)].splitlines()) + 1
            ending = "\r\n" if "\r\n" in found[0] else "\n"
            draft.replaced[Place(readme, number, number)] = f"{setting}{ending}---"
        else:
            draft.heading = f"---\n{setting}\n---\n"

    @property
    def texts(self) -> dict[Path, str]:
        """The new text of each file that changes."""
        drafts = sorted(self.drafts.items())
        return {file: draft.after for file, draft in drafts if draft.after != draft.original.text}

    def diff(self) -> str:
        """With no lines of context and no credentials: it is shown, and ends up in logs."""
        lines: list[str] = []
        for file, text in self.texts.items():
            name = self.checkout.relative(file)
            before, after = self.drafts[file].original.text.splitlines(), text.splitlines()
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
                original = self.drafts[file].original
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


def _read(file: Path) -> TextFile:
    return TextFile.read(file) if file.exists() else TextFile("", "utf-8")
