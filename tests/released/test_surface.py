"""Programs that were written against a release keep working. The text files record what it offered."""

import importlib.util
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from support import json_output, surface
from support.checkout import ROOT

import hubkernels

USERS_FILE = """\
import hubkernels

result: hubkernels.PublishResult = hubkernels.publish(".", repo="me/op", archs=["9.0"], jobs=2)
hubkernels.get_kernal("me/op")
hubkernels.publish(".", arch=["9.0"])
hubkernels.build().variants[0].pth
"""


def recorded(kind):
    """The lines of every release."""
    files = [Path(__file__).with_name(f"{kind}-{release}.txt") for release in ("0.1.0", "d00fe6f")]
    return {line for file in files for line in file.read_text().splitlines()}


def test_names_parameters_fields_flags_exit_codes_variables_and_routes_stay():
    assert sorted(recorded("surface") - set(surface.describe())) == []


def test_the_keys_of_json_output_stay(stored_by_d00fe6f, tmp_path, monkeypatch):
    monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path / "cache"))
    now = json_output.describe(stored_by_d00fe6f / "double", tmp_path)
    assert sorted(recorded("json") - set(now)) == []


def test_every_export_is_listed_and_no_package_hides_one():
    assert set(hubkernels.__all__) <= set(dir(hubkernels))
    for name in hubkernels.__all__:
        assert not inspect.ismodule(getattr(hubkernels, name))
        assert importlib.util.find_spec(f"hubkernels.{name}") is None


def test_a_misspelt_option_is_refused_when_it_runs():
    with pytest.raises(TypeError, match='Did you mean "archs"'):
        hubkernels.publish(".", arch=["9.0"])


def test_a_type_checker_finds_a_users_mistakes(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(USERS_FILE)
    # Reading torch's types would take a minute.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent\n"
        "no_site_packages = True\nignore_missing_imports = True\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "user.py"], cwd=tmp_path, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert [error.split(":")[1] for error in errors] == ["4", "5", "6"], done.stdout
    assert 'maybe "get_kernel"' in errors[0]
    assert 'Unexpected keyword argument "arch"' in errors[1]
