"""Rules about the package as a whole."""

import re
import subprocess
import sys

from support.checkout import ROOT


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, hubkernels.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "kernels", "huggingface_hub", "httpx2", "pydantic", "jinja2"} & set(loaded)


def test_nothing_advises_installing_by_the_name_on_pypi_which_is_not_ours():
    by_name = re.compile(
        r"""(?:pipx? +(?:install|upgrade|run)|uv +(?:add|tool +\w+)|uvx)(?: +-\S+)* +["']?hubkernels"""
    )
    files = [ROOT / "README.md", ROOT / "Containerfile"]
    for folder in ("hubkernels", "docs", "examples"):
        files += [file for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"]
    assert [file for file in files if by_name.search(file.read_text(errors="replace"))] == []
