"""Rules about the package as a whole."""

import re
import subprocess
import sys

import pytest
from support.checkout import ROOT
from typer.testing import CliRunner

from hubkernels.cli.app import _app_for, app


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, hubkernels.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "kernels", "huggingface_hub", "httpx2", "pydantic", "jinja2"} & set(loaded)


def test_a_build_starts_without_what_only_compiling_or_failing_needs():
    code = "import sys, hubkernels.builder.building; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"elftools", "griffe", "httpx2", "hubkernels.redaction"} & set(loaded)


@pytest.mark.parametrize(
    "arguments", [["--help"], ["build", "--help"], ["cache", "prune", "--help"], ["biuld"]]
)
def test_reading_only_the_named_command_changes_no_output(arguments):
    quick, whole = (CliRunner().invoke(each, arguments) for each in (_app_for(arguments), app))
    assert (quick.output, quick.exit_code) == (whole.output, whole.exit_code) and "Usage" in whole.output


def test_nothing_advises_installing_by_the_name_on_pypi_which_is_not_ours():
    by_name = re.compile(
        r"""(?:pipx? +(?:install|upgrade|run)|uv +(?:add|tool +\w+)|uvx)(?: +-\S+)* +["']?hubkernels"""
    )
    files = [ROOT / "README.md", ROOT / "Containerfile"]
    for folder in ("hubkernels", "docs", "examples"):
        files += [file for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"]
    assert [file for file in files if by_name.search(file.read_text(errors="replace"))] == []
