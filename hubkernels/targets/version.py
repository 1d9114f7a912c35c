"""The major.minor versions of torch, CUDA and Python."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Version(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> "Version":
        """Read "2.10". A patch number is dropped, because no variant name carries one."""
        match = re.fullmatch(r"([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:\.[0-9]+)?", text.strip())
        if not match:
            raise ValueError(f'{text!r} is not a version such as "2.10"')
        return cls(int(match[1]), int(match[2] or 0))

    @classmethod
    def of_release(cls, text: str) -> "Version":
        """The start of a package's full version, such as "2.13.0a0+git1"."""
        return cls(*map(int, re.findall("[0-9]+", text)[:2]))

    @property
    def compact(self) -> str:
        """The spelling in variant names: "210"."""
        return f"{self.major}{self.minor}"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def parse_versions(texts: Iterable[str]) -> tuple[Version, ...]:
    return tuple(map(Version.parse, texts))
