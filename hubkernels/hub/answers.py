"""Reads a hub's JSON. Its names become paths and its ids are trusted later, so every field is checked."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeVar

from huggingface_hub.utils import parse_datetime  # type: ignore[attr-defined]

from hubkernels.hub.failures import Fault
from hubkernels.hub.names import is_commit

T = TypeVar("T")
Visibility = Literal["public", "gated", "private"]


@dataclass(frozen=True)
class RepoState:
    commit: str
    visibility: Visibility  # A gated repo is listed in public, and strangers can ask for access.

    @classmethod
    def parse(cls, answer: object) -> "RepoState":
        repo, commit = checked(answer, dict), hash_in(answer, "sha")
        return cls(commit, "private" if repo.get("private") else "gated" if repo.get("gated") else "public")


@dataclass(frozen=True)
class Refs:
    """The commit of each name."""

    branches: dict[str, str]
    tags: dict[str, str]

    @classmethod
    def parse(cls, answer: object) -> "Refs":
        def targets(refs: list[object]) -> dict[str, str]:
            return {field(ref, "name", str): hash_in(ref, "targetCommit") for ref in refs}

        return cls(targets(field(answer, "branches", list)), targets(field(answer, "tags", list)))


@dataclass(frozen=True)
class HistoryEntry:
    id: str
    title: str
    message: str
    authors: tuple[str, ...]
    date: datetime

    @classmethod
    def parse(cls, entry: object) -> "HistoryEntry":
        authors = tuple(field(author, "user", str) for author in field(entry, "authors", list))
        try:
            date = parse_datetime(field(entry, "date", str))
        except ValueError:
            raise Fault.unreadable() from None
        title, message = field(entry, "title", str), field(entry, "message", str)
        return cls(hash_in(entry, "id"), title, message, authors, date)


@dataclass(frozen=True)
class RemoteFile:
    path: str
    size: int
    content: str  # Its content id: see release/digest.py.
    damaged: bool  # The embedded hub says so of a file whose contents its directory has lost.

    @classmethod
    def parse(cls, entry: object) -> "RemoteFile | None":
        """None for a folder."""
        path, about = path_in(entry), checked(entry, dict)
        if field(entry, "type", str) != "file":
            return None
        blob_id, size = hash_in(entry, "oid"), field(entry, "size", int)
        content = f"lfs:{hash_in(about['lfs'], 'oid')}" if about.get("lfs") else f"git:{blob_id}"
        return cls(path, size, content, about.get("damaged") is True)


def folder_name(entry: object) -> str | None:
    """None for a file."""
    name = path_in(entry).rpartition("/")[2]
    return name if field(entry, "type", str) == "directory" else None


def is_trusted(answer: object, organization: str) -> bool:
    """Only an answer that is about the organization can withdraw its trust."""
    trust = checked(answer, dict).get("trustedKernelPublisher")
    if trust is None and field(answer, "name", str).lower() != organization.lower():
        raise Fault.unreadable()
    return trust is True


def checked(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise Fault.unreadable()
    return value


def field(answer: object, key: str, kind: type[T]) -> T:
    return checked(checked(answer, dict).get(key), kind)


def hash_in(answer: object, key: str) -> str:
    value = field(answer, key, str)
    if set(value) == {"*"}:  # The Hub lists a gated repo's files for everyone, and masks their hashes.
        raise Fault("the hub hides its files' hashes from you", 403, "GatedRepo")
    if not is_commit(value):  # Files are named by hashes of the same form.
        raise Fault.unreadable()
    return value


def path_in(entry: object) -> str:
    path = field(entry, "path", str)
    if "\0" in path or {"", ".", ".."} & set(re.split(r"[/\\]", path)):
        raise Fault.unreadable()
    return path
