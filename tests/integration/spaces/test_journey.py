"""`space` from a broken checkout to wheels that pip installs, and every run after that."""

import shutil
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from support.extensions import module, pip_install, python, write_cuda_package, write_package
from support.hub import Hang, hub_in_thread
from support.projects import Recorder, write_files
from support.sources import archive
from support.spaces import commit_all, contents, use_index, write_space, write_wheel

import hubkernels
from hubkernels.errors import CompileError, HubError, UsageError
from hubkernels.targets.machine import this_machine
from hubkernels.wheel import environment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_index")]
REPO = "org/wheels"
HERE = this_machine()  # The Space names the same, so that nothing is downloaded.
APP = "import os\nos.system('pip install ./ext')\nimport other\n"


def write_other(root, value="7"):
    script = "from setuptools import Extension, setup\n"
    script += "setup(name='other', version='1', ext_modules=[Extension('other', ['other.cpp'])])\n"
    write_files(root, {"setup.py": script, "other.cpp": module("other", value)})


def prepare(space, hub, **options):
    return hubkernels.prepare_space(space, **{"repo": REPO, "hub": hub.url, "hardware": "t4", **options})


def actions(result):
    return [each.action for each in result.wheels]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A Space with a git requirement and an extension of its own, after its first run."""
    root = tmp_path_factory.mktemp("journey")
    commit = commit_all(write_package(root / "upstream"))
    lines = f"\ufeff# Models\r\ntorch=={HERE.torch_version}.0\r\n"
    lines += "git+https://me:SECRET@example.invalid/tiny ; os_name=='posix' # Ours\r\n"
    space = write_space(root / "space", lines, python=HERE.python_version, **{"app.py": APP})
    write_other(space / "ext")
    with hub_in_thread(root / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        patch.setenv("GIT_CONFIG_COUNT", "2")
        for number, login in enumerate(["me:SECRET@", ""]):
            patch.setenv(f"GIT_CONFIG_KEY_{number}", f"url.file://{root}/upstream.insteadOf")
            patch.setenv(f"GIT_CONFIG_VALUE_{number}", f"https://{login}example.invalid/tiny")
        broken, progress = shutil.copytree(space, root / "broken"), Recorder()
        result = prepare(space, hub, progress=progress)
        assert not [each for each in hub.requests if each.path.endswith(".whl")]  # None is downloaded again.
        yield SimpleNamespace(
            space=space, broken=broken, hub=hub, result=result, commit=commit, progress=progress
        )


@pytest.fixture
def hub(first):
    first.hub.reset()
    return first.hub


@pytest.fixture
def space(first, tmp_path):
    return shutil.copytree(first.space, tmp_path / "space")


@pytest.fixture
def broken(first, tmp_path):
    return shutil.copytree(first.broken, tmp_path / "broken")


def test_the_rewritten_lines_install_with_no_compiler(first, hub, tmp_path):
    assert actions(first.result) == ["build", "build"]
    assert first.result.removable == ["app.py:2: pip install ./ext"]
    assert first.result.remaining == []
    assert hub.api.list_repo_commits(REPO)[-2].title == "Add tiny_ext, other"
    tiny, other = (each.url for each in first.result.wheels)
    assert (first.space / "requirements.txt").read_bytes().decode() == (
        f"\ufeff# Models\r\ntorch=={HERE.torch_version}.0\r\n"
        f'tiny-ext @ {tiny} ; os_name == "posix"  # hubkernels: git+https://example.invalid/tiny  # Ours\r\n'
        f"other @ {other}  # hubkernels: ./ext\r\n"
    )

    (tmp_path / "wheels.txt").write_text("".join((first.space / "requirements.txt").open().readlines()[2:]))
    install = ["install", "-q", "--no-deps", "--no-index", "--target", "site", "-r", "wheels.txt"]
    subprocess.run([sys.executable, "-m", "pip", *install], cwd=tmp_path, env={"PATH": ""}, check=True)
    code = "import tiny.native, other; print(tiny.native.answer, other.answer)"
    assert python(code, tmp_path / "site") == "42 7"
    assert first.commit in next(tmp_path.glob("site/tiny*.dist-info/origin.json")).read_text()
    said = [repr(first.result), *first.progress.notes, *first.progress.activities, repr(contents(tmp_path))]
    assert "SECRET" not in " ".join(said)


def test_a_second_run_compiles_and_uploads_nothing(space, hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    before, result = contents(space), prepare(space, hub, hardware="a100")
    assert (actions(result), result.diff) == (["keep", "keep"], "")
    assert {each.method for each in hub.requests} == {"GET"}
    assert contents(space) == before


def test_only_what_has_changed_is_built_again(space, hub):
    write_other(space / "ext", "8")
    assert "./ext has changed" in hubkernels.check(space, hardware="t4").describe("error")
    result = prepare(space, hub)
    assert actions(result) == ["keep", "build"]
    assert [line[:8] for line in result.diff.splitlines()[3:]] == ["-other @", "+other @"]


def change_python(space):
    readme, other = space / "README.md", "3.10" if HERE.python_version > (3, 10) else "3.12"
    readme.write_text(readme.read_text().replace(str(HERE.python_version), other))


def test_another_torch_cuda_or_python_needs_no_build(space, hub):
    change_python(space)
    lines = space / "requirements.txt"
    lines.write_bytes(lines.read_bytes().replace(f"=={HERE.torch_version}.0".encode(), b"==2.10.0+cu126"))
    result = prepare(space, hub)
    assert (actions(result), result.diff, result.remaining) == (["keep", "keep"], "", [])


def test_a_dry_run_changes_nothing_and_sees_what_another_python_needs(space, hub):
    write_other(space / "ext", "PyTuple_GET_SIZE(PyTuple_New(1))")  # This ties it to one Python.
    assert actions(prepare(space, hub)) == ["keep", "build"]
    hub.reset()
    change_python(space)
    before, result = contents(space), prepare(space, hub, dry_run=True)
    assert actions(result) == ["keep", "build"]
    assert {each.method for each in hub.requests} == {"GET"}
    assert contents(space) == before


def test_a_tied_wheel_gets_a_pin_and_follows_the_hardware_and_the_torch(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "torch_headers", lambda *_, **__: tmp_path)  # The source includes none.
    write_wheel(use_index(monkeypatch, tmp_path / "index"), f"torch-{HERE.torch_version}.0-py3-none-any.whl")
    space = write_space(tmp_path / "space", python=HERE.python_version)
    write_cuda_package(space / "ops")
    assert actions(prepare(space, hub, abi="aten")) == ["build"]
    assert (space / "requirements.txt").read_text().endswith(f"./ops\ntorch=={HERE.torch_version}.*\n")

    def plan(**options):
        return actions(prepare(space, hub, dry_run=True, **options))

    assert plan() == plan(abi="aten") == ["keep"]
    assert plan(abi="aten", hardware="a100") == ["build"]
    assert plan(abi="aten", torch=f"2.{HERE.torch_version.minor - 1}") == ["build"]
    assert plan(abi="aten", cxx_flags="-DOTHER") == ["build"]
    with pytest.raises(UsageError, match="was built with options"):
        plan(hardware="a100")


def test_a_release_whose_extension_is_optional_may_be_plain_python(hub, tmp_path, monkeypatch):
    script = "import os\nfrom setuptools import Extension, setup\n"
    script += "wanted = [Extension('fast', ['fast.cpp'])] if os.getenv('LAZY_EXT') else []\n"
    script += "setup(name='lazy', version='1', py_modules=['lazy'], ext_modules=wanted)\n"
    files = {"setup.py": script, "lazy.py": "", "fast.cpp": ""}
    index = use_index(monkeypatch, tmp_path / "index")
    archive(write_files(tmp_path / "lazy", files), index / "lazy-1.tar.gz")
    space = write_space(
        tmp_path / "space", f"torch=={HERE.torch_version}.0\nlazy\n", python=HERE.python_version
    )
    progress = Recorder()
    result = prepare(space, hub, progress=progress)
    assert "/lazy-1-py3-none-any.whl#sha256=" in result.wheels[0].url
    assert result.remaining == []
    assert "warning: lazy builds no extension by default, so its wheel is plain Python." in progress.notes
    assert actions(prepare(space, hub)) == ["keep"]

    # A folder is there for its extension, so its fallback still fails.
    write_files(space / "own", {**files, "setup.py": script.replace("name='lazy'", "name='own'")})
    with pytest.raises(CompileError, match=r"(?s)Cannot build \./own.*no compiled extension"):
        prepare(space, hub)


def test_a_failed_package_changes_nothing(broken, hub):
    write_other(broken / "ext", "undeclared")
    before = contents(broken)
    with pytest.raises(
        CompileError, match=r"(?s)Cannot build \./ext.*undeclared.*--skip.*Nothing in .* has changed"
    ):
        prepare(broken, hub)
    assert contents(broken) == before
    assert not [each for each in hub.requests if "/commit/" in each.path]
    assert actions(prepare(broken, hub, skip="ext")) == ["reuse"]


def test_a_refused_token_is_found_before_any_build(broken, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "wrong")
    before, progress = contents(broken), Recorder()
    with pytest.raises(HubError, match=r"(?s)HF_TOKEN.*Nothing in .* has changed"):
        prepare(broken, hub, repo="org/new", progress=progress)
    assert not [note for note in progress.notes if note.startswith("Building")]
    assert contents(broken) == before


def test_a_kill_during_the_upload_changes_nothing(space, hub):
    reached, before = threading.Event(), contents(space)
    hub.inject(lambda _: reached.set() or Hang(), match="POST .*/commit/")
    command = [sys.executable, "-m", "hubkernels", "space", space, "--for", "t4", "--repo", "org/moved"]
    with subprocess.Popen(
        command, env={**hub.environment(), "PIP_NO_INDEX": "1"}, stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not reached.wait(0.1):
            pass
        process.send_signal(signal.SIGTERM)
        assert f"Stopped. Nothing in {space} has changed." in process.stderr.read()
    assert contents(space) == before


def test_options_for_one_package_stay_on_its_line(space, hub, tmp_path):
    write_other(space / "ext", "VALUE + 1")
    patch = "--- a/other.cpp\n+++ b/other.cpp\n@@ -5,3 +5,3 @@\n"
    old = (space / "ext/other.cpp").read_text().splitlines(keepends=True)
    patch += f" {old[4]}-{old[5]}+{old[5].replace('+ 1', '+ 2')} {old[6]}"
    write_files(space, {"fix.patch": patch})
    result = prepare(space, hub, packages="other", cxx_flags="-DVALUE=30 -O1", patch=space / "fix.patch")
    assert actions(result) == ["keep", "build"]
    assert result.diff.endswith("# hubkernels: ./ext --cxx-flags='-DVALUE=30 -O1' --patch=fix.patch")

    moved = shutil.move(space, tmp_path / "moved")
    assert actions(prepare(moved, hub)) == ["keep", "keep"]
    write_files(moved, {"fix.patch": patch.replace("+ 2", "+ 3")})
    assert "the options of ./ext have changed" in hubkernels.check(moved, hardware="t4").describe("error")
    url = prepare(moved, hub).wheels[1].url
    assert python("import other; print(other.answer)", pip_install(url, tmp_path / "site")) == "33"


def test_each_setup_py_runs_before_any_compile_and_may_import_the_spaces_lines(hub, tmp_path, monkeypatch):
    write_wheel(use_index(monkeypatch, tmp_path / "index"), "helper-1-py3-none-any.whl", {"helper.py": ""})
    lines = f"torch=={HERE.torch_version}.0\n./a\n./b --config-settings=--build-option=--quiet\n"
    space, progress = write_space(tmp_path / "space", lines, python=HERE.python_version), Recorder()
    write_other(space / "a", "11")
    write_package(space / "b", prelude="import helper")
    with pytest.raises(CompileError, match=r"(?s)Cannot build \./b.*No module named 'helper'"):
        prepare(space, hub, progress=progress)
    assert not [note for note in progress.notes if note.startswith("Building")]
    write_files(space, {"requirements.txt": f"{lines}helper\n"})
    result = prepare(space, hub, skip="a")
    assert actions(result) == ["build"]
    assert result.diff.endswith("# hubkernels: ./b --config-settings=--build-option=--quiet")


def test_a_space_that_is_its_package_stays_current_when_the_start_up_line_goes(hub, tmp_path):
    files = {"app.py": "import os\nos.system('pip install .')\n", "flags.py": ""}
    space = write_space(tmp_path, f"torch=={HERE.torch_version}.0\n", python=HERE.python_version, **files)
    write_other(space, "12")
    write_files(space, {"setup.py": f"exec(open('flags.py').read())\n{(space / 'setup.py').read_text()}"})
    assert prepare(space, hub).removable == ["app.py:2: pip install ."]
    write_files(space, {"app.py": "import other\n"})
    assert hubkernels.check(space, hardware="t4").findings == []
    write_files(space, {"flags.py": "# The build reads this."})
    assert actions(prepare(space, hub, dry_run=True)) == ["build"]
