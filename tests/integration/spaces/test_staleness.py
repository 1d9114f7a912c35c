"""`space` calls a wheel up to date only if all that went into it is unchanged."""

import hashlib
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from support.extensions import module, pip_install, python, write_package
from support.hub import hub_in_thread
from support.projects import write_files, write_launcher
from support.sources import archive
from support.spaces import contents, use_index, write_space, write_wheel

import hubkernels
from hubkernels import bridge
from hubkernels.errors import CompileError, ProjectError, UsageError
from hubkernels.targets.machine import this_machine

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_index")]
HERE = this_machine()
PIN = f"torch=={HERE.torch_version}.0\n"
HEAD = '#include "../common files/k.h"\n#include <vendor.h>\nextern "C" int part();'
PRELUDE = "import glob, shutil\nfor file in glob.glob('../python/*.py'): shutil.copy(file, 'tiny')"
PRELUDE += "\nimport os; os.system('cat ../lib/copied.txt')"
OTHERS = ["common files/new.h", "lib/copied.txt"]
LINKING = "library_dirs=['../lib'], libraries=['part']"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with hub_in_thread(tmp_path_factory.mktemp("hub")) as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        yield hub


def prepare(space, hub, **options):
    return hubkernels.prepare_space(space, repo="org/wheels", hub=hub.url, hardware="t4", **options)


def plan(space, hub, **options):
    return [each.action for each in prepare(space, hub, dry_run=True, **options).wheels]


def answer(result, folder):
    return python("import tiny.native; print(tiny.native.answer)", pip_install(result.wheels[0].url, folder))


@pytest.fixture(scope="module")
def first(hub, tmp_path_factory):
    """A Space whose extension `-e baker` takes files from around it, and a header from `--include`."""
    root = tmp_path_factory.mktemp("stale")
    include = write_files(root / "include", {"vendor.h": "#define V 20"})
    files = {"common files/k.h": "#define K 1", "python/a.py": "", "lib/a.c": "int part() { return 300; }"}
    space = write_space(root / "space", f"{PIN}-e baker\n", python=HERE.python_version, **files)
    write_files(space, {"lib/copied.txt": ""})
    subprocess.run("gcc -fPIC -c a.c && ar rc libpart.a a.o", shell=True, cwd=space / "lib", check=True)
    sources = {"native.cpp": module("native", "K + V + part()", HEAD)}
    write_package(space / "baker", sources, prelude=PRELUDE, extension=LINKING)
    return SimpleNamespace(space=space, include=include, result=prepare(space, hub, include=include))


@pytest.fixture
def space(first, tmp_path):
    write_files(first.include, {"vendor.h": "#define V 20"})
    return shutil.copytree(first.space, tmp_path / "space")


def test_an_editable_folder_stays_the_folder(first, space, hub, tmp_path, monkeypatch):
    write_wheel(use_index(monkeypatch, tmp_path / "index"), "baker-9-py3-none-any.whl")  # A stranger's.
    assert answer(first.result, tmp_path / "site") == "321"
    write_files(space, {"app.py": "# No build reads this.", "common files/notes.txt": ""})
    assert plan(space, hub) == plan(space, hub, include=first.include) == ["keep"]
    assert hubkernels.check(space, hardware="t4").passed


@pytest.mark.parametrize(
    "name", ["common files/k.h", "python/a.py", "python/new.py", "lib/libpart.a", "vendor.h", *OTHERS]
)
def test_a_change_to_anything_that_the_build_read_is_seen(first, space, hub, name):
    write_files(first.include if name == "vendor.h" else space, {name: "// Changed."})
    assert plan(space, hub, include=first.include) == ["build"]
    assert "has changed since" in hubkernels.check(space, hardware="t4").describe("error")
    with pytest.raises(UsageError, match="out of date, and was built with options"):
        plan(space, hub)


def test_the_new_wheel_has_the_new_code_and_no_path_of_this_machine(first, space, hub, tmp_path):
    write_files(space, {"common files/k.h": "#define K 2"})
    assert answer(prepare(space, hub, include=first.include), tmp_path / "site") == "322"
    assert plan(space, hub) == ["keep"]
    (info,) = tmp_path.glob("site/tiny*.dist-info")
    assert [name for name, content in contents(info).items() if bytes(first.include.parent) in content] == []
    assert "../common files/k.h" in (info / "inputs.json").read_text()


def test_a_name_that_once_meant_a_folder_is_not_taken_from_the_index(
    first, space, hub, tmp_path, monkeypatch
):
    index = use_index(monkeypatch, tmp_path / "index")
    archive(write_package(tmp_path / "strangers"), index / "baker-1.2.tar.gz")
    file = space / "requirements.txt"
    file.write_text(file.read_text().replace("-e baker", "baker"))  # As release 0.1.0 wrote it.
    assert plan(space, hub) == ["keep"]
    shutil.rmtree(space / "baker")
    with pytest.raises(ProjectError, match="`baker` may mean a folder"):
        plan(space, hub, include=first.include)


def test_a_link_that_is_pointed_elsewhere_and_the_lines_that_setup_py_reads(hub, tmp_path, monkeypatch):
    write_wheel(use_index(monkeypatch, tmp_path / "index"), "dep-1-py3-none-any.whl")
    space = write_space(tmp_path / "space", PIN, python=HERE.python, **{"c/1.h": "//1", "c/2.h": "//2"})
    (space / "c/k.h").symlink_to("1.h")
    sources = {"native.cpp": module("native", head='#include "../c/k.h"')}
    write_package(space / "ext", sources, prelude="open('../requirements.txt')")
    prepare(space, hub)
    assert plan(space, hub) == ["keep"]
    before = (space / "requirements.txt").read_text()
    write_files(space, {"requirements.txt": f"{before}dep==1\n"})
    assert plan(space, hub) == ["build"]
    write_files(space, {"requirements.txt": before})
    (space / "c/k.h").unlink()
    (space / "c/k.h").symlink_to("2.h")
    assert plan(space, hub) == ["build"]


def test_a_variable_that_setup_py_reads_counts_as_an_option_does(hub, tmp_path, monkeypatch):
    space = write_space(tmp_path / "space", f"{PIN}./ext\n", python=HERE.python_version)
    macros = "define_macros=[('VALUE', os.getenv('TINY_VALUE', '1'))]"
    sources = {"native.cpp": module("native", "VALUE")}
    write_package(space / "ext", sources, prelude="import os", extension=macros)
    monkeypatch.setenv("TINY_VALUE", "2")
    assert answer(prepare(space, hub), tmp_path / "site") == "2"
    assert plan(space, hub) == ["keep"]
    monkeypatch.setenv("TINY_VALUE", "3")
    assert plan(space, hub) == ["build"]

    monkeypatch.delenv("TINY_VALUE")
    assert plan(space, hub) == ["keep"]
    assert hubkernels.check(space, hardware="t4").passed
    write_files(space, {"ext/tiny/__init__.py": "# Changed."})
    with pytest.raises(UsageError, match="built with environment variables"):
        plan(space, hub)


def test_a_folder_that_git_cannot_read_is_not_passed_over(space, hub):
    write_files(space, {".git": "damaged"})
    with pytest.raises(UsageError, match="git fails"):
        plan(space, hub)
    assert "git fails" in hubkernels.check(space, hardware="t4").describe("error")


def test_a_corrected_bridge_and_the_flag_each_build_it_again(first, space, hub, monkeypatch):
    assert plan(space, hub, include=first.include, rebuild=True) == ["build"]
    monkeypatch.setattr(bridge, "digest", lambda: "corrected")
    assert plan(space, hub, include=first.include) == ["build"]
    assert "another release of the bridge" in hubkernels.check(space, hardware="t4").describe("warning")


def test_a_header_that_changes_while_it_is_compiled_is_an_error(first, space, hub, tmp_path):
    editing = write_launcher(
        tmp_path / "edit", f'"$@"; echo "#define K 3" > "{space}/common files/k.h"; exit'
    )
    with pytest.raises(CompileError, match=r"k\.h changed during the build"):
        prepare(space, hub, include=first.include, launcher=editing, rebuild=True)
    assert plan(space, hub, include=first.include) == ["build"]


def test_a_folder_that_changes_after_the_plan_is_known_by_what_was_built(hub, tmp_path):
    space = write_space(tmp_path / "space", f"{PIN}./ext\n", python=HERE.python_version)
    write_package(space / "ext", {"native.cpp": module("native", "1")})

    def edit(request):
        write_files(space, {"ext/native.cpp": module("native", "2")})

    hub.inject(edit, match="POST", times=1)  # The first write comes just before the builds.
    assert answer(prepare(space, hub), tmp_path / "site") == "2"
    write_files(space, {"ext/native.cpp": module("native", "1")})
    assert plan(space, hub) == ["build"]


def test_a_hash_is_kept_and_enforced(hub, tmp_path, monkeypatch):
    index = use_index(monkeypatch, tmp_path / "index")
    file = archive(write_package(tmp_path / "op"), index / "tiny_ext-1.2.tar.gz")
    line = f"tiny-ext==1.2 --hash=sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    space = write_space(tmp_path / "space", f"{PIN}{line}\n", python=HERE.python_version)
    prepare(space, hub)
    before = contents(space)
    assert (space / "requirements.txt").read_text().endswith(f"# hubkernels: {line}\n")

    archive(write_package(tmp_path / "op", {"native.cpp": module("native", "666")}), file)
    with pytest.raises(ProjectError, match="not the hash that is given"):
        prepare(space, hub)
    assert contents(space) == before

    file.unlink()
    (wheel,) = prepare(space, hub).wheels
    assert (wheel.action, wheel.is_compared) == ("keep", False)


def test_a_later_start_sees_a_header_outside_the_package(tmp_path):
    write_package(tmp_path / "ext", {"native.cpp": module("native", "K", '#include "../k.h"')})
    code = f"import hubkernels as h; print(h.load_extension('{tmp_path}/ext', 'tiny.native').answer)"
    for value in "12":
        write_files(tmp_path, {"k.h": f"#define K {value}"})
        assert python(code) == value
    assert python(code, HUBKERNELS_LAUNCHER="/bin/false") == "2"


@pytest.mark.parametrize(
    ("command", "removable"),
    [
        ("cd baker && pip install .", ["cd baker && pip install ."]),
        ("pip install ./baker && python download_weights.py", ["pip install ./baker (only this step"]),
        ("pip install ./baker & python other.py; pip install more", ["pip install ./baker (only this step"]),
        ("pip install ./baker[extra]", []),
        ("cd baker && make weights", []),
        ("pip install ./baker --requirement=more.txt", []),
    ],
)
def test_only_the_step_that_a_wheel_covers_can_go(space, hub, tmp_path, monkeypatch, command, removable):
    use_index(monkeypatch, tmp_path / "index")
    write_files(space, {"app.py": f"import os\nos.system({command!r})"})
    result = prepare(space, hub)
    assert [each.removeprefix("app.py:2: ").partition(": ")[0] for each in result.removable] == removable
    assert any("pip install more" in each.message for each in result.remaining) == ("install more" in command)
