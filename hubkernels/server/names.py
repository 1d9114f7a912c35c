"""Which names the hub accepts. None becomes a path here, but each does in a client's cache."""

import re

from hubkernels.server import limits
from hubkernels.server.refusal import Refusal

_WORD = re.compile(r"(?!.*(--|\.\.))\w([\w.-]{0,94}\w)?", re.ASCII)
_REF_PART = re.compile(r"(?!.*\.\.)\w[\w.+-]*", re.ASCII)
_NOT_IN_PATHS = re.compile(r"[\x00-\x1f\x7f\\]")
COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def check_word(name: str, what: str) -> str:
    if not _WORD.fullmatch(name):
        raise Refusal(
            400,
            f"{name[:100]!r} is not a valid {what}.",
            "Use at most 96 letters, digits and '_', with single '-' or '.' between them.",
        )
    return name


def check_repo(name: str) -> str:
    organization, slash, repo = name.partition("/")
    if not slash or repo.endswith(".git"):
        raise Refusal(400, f"{name[:200]!r} is not a repo name.", "Write it as ORG/NAME, without '.git'.")
    check_word(organization, "organization name")
    check_word(repo, "repo name")
    return name


def check_ref(name: str) -> str:
    """A branch or tag name, which must not be mistaken for a commit or a full ref."""
    well_formed = len(name) <= 200 and all(map(_REF_PART.fullmatch, name.split("/")))
    if not well_formed or name.startswith("refs/") or COMMIT_ID.fullmatch(name):
        raise Refusal(400, f"{name[:200]!r} is not a valid branch or tag name.", "Use one such as v1.")
    return name


def check_path(path: str) -> str:
    parts = path.split("/")
    if _NOT_IN_PATHS.search(path) or any(part.lower() in ("", ".", "..", ".git") for part in parts):
        raise Refusal(
            400,
            f"{path[:200]!r} is not a valid path in a repo.",
            "Use a relative path with '/' and no '.', '..', '.git', backslash or control character.",
        )
    longest = max(len(part.encode()) for part in parts)
    if len(path.encode()) > limits.PATH_BYTES or len(parts) > limits.PATH_DEPTH or longest > 255:
        raise Refusal(
            400,
            f"The path that starts with {path[:60]!r} is too long.",
            f"The limits are {limits.PATH_BYTES} bytes, {limits.PATH_DEPTH} levels and 255 bytes a level.",
        )
    return path


def parents(path: str) -> list[str]:
    """The folders that hold a path, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]
