"""The environment variables that may steer a package's build, as `WITH_FP16=1` does."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from hubkernels.redaction import is_secret_variable
from hubkernels.sources.package import BUILD_TOOL_FILE, PackageFolder, Source

# A build gets our values for these, or none.
SET_BY_US = re.compile(
    r"FORCE_CUDA|CUDA_(HOME|PATH)|TORCH_CUDA_ARCH_LIST|MAX_JOBS|CC|CXX|(C|CXX|CPP|LD)FLAGS|\w+_FORCE_BUILD"
)
# These differ from one shell to the next, and choose nothing about a package.
_OF_THE_SHELL = re.compile(r"_|(LD_LIBRARY_|PYTHON)?PATH|HOME|PWD|USER|SHELL|TMPDIR|CONDA_PREFIX|VIRTUAL_ENV")


def build_variables(source: Source) -> dict[str, str]:
    """The variables that are set now and that the package's build scripts name. Tokens are left out."""
    if not isinstance(source, PackageFolder):
        return {}
    words = set(re.findall(r"\w+", "\n".join(_scripts(source))))
    return {
        name: os.environ[name]
        for name in sorted(words & os.environ.keys())
        if not (SET_BY_US.fullmatch(name) or _OF_THE_SHELL.fullmatch(name) or is_secret_variable(name))
    }


def _scripts(package: PackageFolder) -> Iterator[str]:
    """The package's other code is left out, since it reads variables such as RANK only when it runs."""
    yield package.build_scripts
    imports = "\n".join(re.findall(r"(?m)^\s*(?:from|import)\s.*", package.build_scripts))
    imported = {"__init__", *re.findall(r"\w+", imports)}
    for file in map(PurePosixPath, package.files):
        is_imported = file.suffix == ".py" and imported.issuperset(file.with_suffix("").parts)
        is_run = file.suffix in (".py", ".sh") and file.name in package.build_scripts
        path = package.path / file
        if (is_imported or is_run or BUILD_TOOL_FILE.fullmatch(file.name)) and path.is_file():
            yield path.read_text("latin-1")
