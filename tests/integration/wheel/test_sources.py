"""From what pip takes to wheels, and on to a repo that pip installs from."""

import json
import os
import zipfile

import pytest
from support.extensions import pip_install, python, write_package
from support.hub import hub_in_thread
from support.projects import run_cli, write_files
from support.sources import archive, commit

from hubkernels import build_wheels
from hubkernels.errors import UsageError
from hubkernels.targets.machine import this_machine


def test_a_requirements_file_becomes_wheels_in_a_repo(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    head = commit(write_package(tmp_path / "repo" / "python").parent, {})
    url = f"git+file://{tmp_path}/repo@main#subdirectory=python"
    archive(write_files(tmp_path / "pure", {"setup.py": "setup(name='pure')"}), tmp_path / "pure-1.tar.gz")
    pin = f"torch=={this_machine().torch_version}.*"
    lines = [pin, "--no-index", "-f .", "pure", "ready", url, "absent; python_version < '3'"]
    write_files(tmp_path, {"requirements.txt": "\r\n".join(lines), "ready-1-py3-none-any.whl": ""})

    with hub_in_thread(tmp_path / "hub") as hub:
        options = ("--repo", "org/wheels", "--hub", hub.url, "--json")
        done = run_cli("wheel", "-r", "requirements.txt", *options, cwd=tmp_path, env=hub.environment())
        assert done.returncode == 0, done.stderr
        (built,) = json.loads(done.stdout)
        site = pip_install(built["requirements"][-1], tmp_path / "site")

    assert f"Building for torch {this_machine().torch_version}, which pip installs" in done.stderr
    assert "pure needs no compiler" in done.stderr
    with zipfile.ZipFile(built["path"]) as wheel:
        (origin,) = (name for name in wheel.namelist() if name.endswith(".dist-info/origin.json"))
        assert json.loads(wheel.read(origin)) == {"source": url, "commit": head}
    assert python("import tiny.native; print(tiny.native.answer)", site) == "42"


def test_a_bad_line_shows_before_an_earlier_one_is_built(tmp_path, monkeypatch):
    write_package(tmp_path / "good")
    monkeypatch.chdir(write_files(tmp_path, {"requirements.txt": "./good\n./absent\n"}))
    with pytest.raises(UsageError, match="absent does not exist"):
        build_wheels(requirements="requirements.txt")
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize(
    ("sources", "options", "said"),
    [
        ([], {}, "nothing to build"),
        (["requirements.txt"], {}, "write `-r requirements.txt`"),
        (["a-1-py3-none-any.whl"], {}, "is a wheel already"),
        (["absent.cu"], {}, "absent.cu does not exist"),
        (["./absent"], {}, "absent does not exist"),
        (["hg+https://host.invalid/a.cpp"], {}, "not a git repository"),
        (["one", "two"], {"patch": "requirements.txt"}, "A patch is for one source"),
        (["one"], {"patch": "absent"}, "is not a file"),
        (["one"], {"headers": "eigen3"}, 'Did you mean "eigen"'),
        (["one"], {"cxx_flags": "-DA='"}, "No closing quotation"),
        (["one"], {"abi": "stable", "torch": "2.9"}, "starts with torch 2.10"),
        (["one"], {"hub": "http://127.0.0.1:1"}, "there is no `--repo`"),
    ],
)
def test_bad_input_is_refused_before_any_build(tmp_path, monkeypatch, sources, options, said):
    names = ("requirements.txt", "a-1-py3-none-any.whl", "one/setup.py", "two/setup.py")
    monkeypatch.chdir(write_files(tmp_path, dict.fromkeys(names, "")))
    with pytest.raises(UsageError, match=said):
        build_wheels(sources, **options)
