"""A Space that d00fe6f mended, and the wheels that it built, open whole."""

import json
import subprocess
import sys
import zipfile

import pytest
from support.spaces import use_index, write_wheel

import hubkernels
from hubkernels.errors import UsageError
from hubkernels.server import embedded_hub

pytestmark = pytest.mark.usefixtures("empty_index")
UPSTREAM = "git+https://example.invalid"


def source_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/origin.json"))
        return json.loads(archive.read(name))["source"]


@pytest.fixture
def hub(stored_by_d00fe6f, monkeypatch, tmp_path):
    """The stored hub on a new port, which the Space's lines then name."""
    stored = stored_by_d00fe6f
    write_wheel(use_index(monkeypatch, tmp_path / "index"), "torch-2.13.0-py3-none-any.whl")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.file://{stored}/upstream/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://example.invalid/")
    old_url, lines = (
        json.loads((stored / "expected.json").read_text())["url"],
        stored / "space/requirements.txt",
    )
    with embedded_hub(stored / "hub") as running:
        lines.write_text(lines.read_text().replace(old_url, running.url))
        yield running


def test_space_finds_each_source_in_its_comment_and_keeps_only_the_aten_wheel(stored_by_d00fe6f, hub):
    """The others have an older bridge, or do not record the files that their builds read."""
    space = stored_by_d00fe6f / "space"

    def plan(**options):
        where = {"repo": "org/wheels", "hub": hub.url, "hardware": "t4"}
        result = hubkernels.prepare_space(space, dry_run=True, **where, **options)
        return {each.source: each.action for each in result.wheels}

    assert plan(skip=["tied", "local"]) == {f"{UPSTREAM}/aten": "keep", f"{UPSTREAM}/bridged": "build"}
    assert plan(skip=["aten", "bridged"], abi="aten") == {f"{UPSTREAM}/tied": "build", "./local": "build"}
    with pytest.raises(UsageError, match="was built with options"):
        plan()


def test_pip_gets_the_spaces_wheels_and_they_name_their_origin(stored_by_d00fe6f, hub, tmp_path):
    tags = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
    lines = (stored_by_d00fe6f / "space/requirements.txt").read_text().splitlines()
    (tmp_path / "wheels.txt").write_text("\n".join(line for line in lines if "# hubkernels:" in line))
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", *tags, "-r", "wheels.txt"]
    subprocess.run(download, cwd=tmp_path, check=True)
    sources = {source_of(wheel) for wheel in tmp_path.glob("*.whl")}
    assert sources == {f"{UPSTREAM}/aten", f"{UPSTREAM}/bridged", f"{UPSTREAM}/tied", "./local"}
    assert hubkernels.check(next(tmp_path.glob("bridged-*.whl"))).passed


def test_the_wheel_of_a_kernel_project_imports(stored_by_d00fe6f, tmp_path):
    (wheel,) = (stored_by_d00fe6f / "dist").iterdir()
    assert hubkernels.check(wheel).passed and source_of(wheel) == "double"
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = "import double; print(double.double(21))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True) == "42\n"
