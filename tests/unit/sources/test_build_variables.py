"""Which environment variables count among the inputs of a package's build."""

import pytest
from support.projects import write_files

from hubkernels.sources.build_variables import build_variables
from hubkernels.sources.package import PackageFolder

READS = "import os\nos.getenv('WITH_FP16')"


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": READS},
        {"setup.py": "is_on('WITH_FP16')"},
        {"setup.py": "from tools.flags import flags", "tools/flags.py": READS},
        {"setup.py": "from tools import flags", "tools/flags.py": READS},
        {"setup.py": "import tools", "tools/__init__.py": READS},
        {"setup.py": "run(['sh', 'tools/make.sh'])", "tools/make.sh": "gcc -DX=$WITH_FP16"},
        {"pyproject.toml": 'define.HALF = { env = "WITH_FP16" }'},
        {"pyproject.toml": "", "src/CMakeLists.txt": "if($ENV{WITH_FP16})"},
        {"setup.py": "", "Makefile": "ifdef WITH_FP16"},
    ],
)
def test_a_variable_that_a_build_script_names_counts_while_it_is_set(files, tmp_path, monkeypatch):
    package = PackageFolder(write_files(tmp_path, files))
    assert build_variables(package) == {}
    monkeypatch.setenv("WITH_FP16", "1")
    assert build_variables(package) == {"WITH_FP16": "1"}


def test_other_variables_do_not_count(tmp_path, monkeypatch):
    named = ["PATH", "MAX_JOBS", "CUDA_HOME", "GITHUB_TOKEN"]
    files = {"setup.py": f"{named}  # NOTE", "tiny/train.py": "getenv('RANK')", "run.sh": "echo $RANK"}
    for name in (*named, "NOTE", "RANK"):
        monkeypatch.setenv(name, "1")
    assert build_variables(PackageFolder(write_files(tmp_path, files))) == {}
