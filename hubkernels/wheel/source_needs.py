"""What a package's C++ needs that no compiler would complain of, read from its text."""

import re

from hubkernels.progress import Progress
from hubkernels.project.cuda_use import toolkit_tests
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.source_files import HEADER_SUFFIXES, SOURCE_SUFFIXES
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version

_FIRST_THREAD = re.compile(r"omp_get_thread_num\s*\(\s*\)\s*==\s*0|#\s*pragma\s+omp\s+(master|masked)")
_PYTHON_CALL = re.compile(r"\b(py|pybind11)::(print|function|object|list|dict)\b|\bPyObject_Call")


def with_all_features(target: Target, source: Source, progress: Progress) -> Target:
    """The oldest toolkit that takes the same branches as the newest one which still serves every CUDA."""
    if not (oldest := target.cuda):
        return target
    texts = {name: text for name, text in cxx_texts(source).items() if "CUDA" in text and "_VER" in text}
    toolkits = sorted(each for each in load_matrix().toolkits if each >= oldest)
    branches = {toolkit: _branches(texts, toolkit) for toolkit in toolkits}
    newest = max(each for each in toolkits if each.major == oldest.major)
    chosen = next(each for each in toolkits if branches[each] == branches[newest])
    if chosen != oldest:
        place, _ = min(branches[chosen] - branches[oldest])
        progress.note(f"Building with CUDA {chosen}: {place} has other code for it")
    for later in [each for each in toolkits if branches[each] - branches[newest] and each > newest][:1]:
        place, _ = min(branches[later] - branches[newest])
        progress.note(f"note: {place} has other code for CUDA {later}. `--cuda {later}` compiles that")
    return target.with_toolkit(chosen)


def python_in_openmp(source: Source) -> str | None:
    """A file that may use Python in the first thread of an OpenMP loop, where the bridge holds no GIL."""
    for name, text in cxx_texts(source).items():
        if _FIRST_THREAD.search(text) and _PYTHON_CALL.search(text) and "gil_scoped_acquire" not in text:
            return name
    return None


def cxx_texts(source: Source) -> dict[str, str]:
    """Those of its C++ and CUDA files, by name."""
    if isinstance(source, PackageFolder):
        paths = {name: source.path / name for name in source.files}
    else:
        paths = {path.name: path for path in source.files_read}
    wanted = {name: path for name, path in paths.items() if name.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES)}
    return {name: path.read_text("latin-1") for name, path in wanted.items() if path.is_file()}


def _branches(texts: dict[str, str], toolkit: Version) -> set[tuple[str, str]]:
    """The outcome of each line for the preprocessor. Code that only reports the version asks for nothing."""
    found = set()
    for name, text in texts.items():
        lines = text.split("\n")
        for number, outcome in toolkit_tests(text, toolkit).items():
            if lines[number - 1].lstrip().startswith("#") and outcome != str(toolkit):
                found.add((f"{name}:{number}", outcome))
    return found
