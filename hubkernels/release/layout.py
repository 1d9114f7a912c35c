"""Where things lie in a release, and so on a version's branch."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

CARD_FILE = "README.md"
CASES_FOLDER = "cases"  # A project has it in the same place.
GOLDEN_FILE = "golden.safetensors"
SOURCE_FOLDER = "source"  # The project that the release was built from.
REPORT_FILE = "benchmark/report.json"
PLOT_FILE = "benchmark/plot.svg"
SCRIPTS_FOLDER = "benchmarks"  # For `kernels benchmark`. A project has it in the same place.
NOTICES_FOLDER = "notices"  # The licences of the project's subfolders, under their paths there.
METADATA_FILE = "metadata.json"  # In each variant, like the next.
SIGNATURE_FILE = f"{METADATA_FILE}.sigstore"
SINGLE_FILES = (CARD_FILE, GOLDEN_FILE, REPORT_FILE, PLOT_FILE)
RELEASE_TITLE = re.compile(r"Release \S+ on (?P<branch>\S+)")  # Of a release's last commit.
IN_PART = " (in part)"  # It ends the titles of a change's commits, but for the last.
ROLLBACK_TITLE = "Roll back to "  # A rollback's commit has this title, with the restored commit's id.


def is_release_path(path: str) -> bool:
    """Whether it is a path of our own layout. Only its record tells a release's licences and pictures."""
    in_folder = path.startswith((f"{CASES_FOLDER}/", f"{SOURCE_FOLDER}/"))
    return path in SINGLE_FILES or in_folder or variant_of(path) is not None


def is_benchmark_script(path: str) -> bool:
    """Whether `kernels benchmark` runs it."""
    return path.count("/") == 1 and fnmatchcase(path, f"{SCRIPTS_FOLDER}/benchmark*.py")


def withdrawn_commits(titles: Mapping[str, str]) -> set[str]:
    """Of a branch's commits, newest first, those between a rollback and the commit that it restored."""
    withdrawn = set()
    skip_to = None
    for commit, title in titles.items():
        if skip_to not in (None, commit):
            withdrawn.add(commit)
            continue
        restored = title.removeprefix(ROLLBACK_TITLE)
        skip_to = restored if title.startswith(ROLLBACK_TITLE) and restored in titles else None
    return withdrawn


def variant_of(path: str) -> str | None:
    """The variant that a path in a repository belongs to."""
    parts = path.split("/")
    return parts[1] if len(parts) > 2 and parts[0] == "build" else None


def is_bytecode(path: str) -> bool:
    """Bytecode is in no digest, so it is neither published nor downloaded."""
    return path.endswith(".pyc") or "__pycache__" in path.split("/")


def files_below(folder: Path) -> dict[str, Path]:
    """By relative path, in order. Unlike `Path.rglob`, it raises OSError for a folder that it cannot list."""
    files = {}
    pending = [folder]
    while pending:
        for path in pending.pop().iterdir():
            if path.is_file():
                files[path.relative_to(folder).as_posix()] = path
            elif path.is_dir() and not path.is_symlink():
                pending.append(path)
    return dict(sorted(files.items()))
