"""What `check` says of an app's imports, and of the code that it compiles at run time."""

import pytest
from support.projects import write_files
from support.spaces import commit_all, write_space

import hubkernels
from hubkernels.errors import UsageError
from hubkernels.sources.metadata import declared_metadata
from hubkernels.sources.package import PackageFolder

pytestmark = pytest.mark.usefixtures("empty_index")
LAZY = "def __getattr__(name): ...\nif __name__ == '__main__':\n    from .a import A\n    from .b import B"


def extension(folder, name):
    return {f"{folder}/setup.py": f"setup(name='{name}', ext_modules=[Extension('{name}', ['a.cpp'])])"}


def findings(root, files, **options):
    return hubkernels.check(write_space(root, **files, **options), hardware="zerogpu").findings


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"app.py": "import os, gradio, spaces, torch, requests, pkg_resources"}, []),
        (
            {"app.py": "from core import gs", "core/gs.py": "import a\nimport b.c"},
            ["E core/gs.py:1", "E core/gs.py:2"],
        ),
        ({"app.py": "", "train.py": "import a"}, []),
        ({"app.py": "try:\n import a\nexcept ImportError:\n import b\nif TYPE_CHECKING:\n import c"}, []),
        ({"app.py": "try:\n import a\nexcept ImportError:\n raise"}, ["E app.py:2"]),
        ({"app.py": "try:\n import own\nexcept Exception: pass", "own.py": "import a"}, ["W own.py:1"]),
        ({"app.py": "def f():\n import a\nif x:\n import b"}, ["W app.py:2", "W app.py:4"]),
        ({"app.py": "def f():\n import a\nif __name__ == '__main__':\n f()"}, ["E app.py:2"]),
        ({"app.py": "importlib.import_module('a.b')"}, ["E app.py:1"]),
        ({"app.py": "import tomllib, imp"}, ["E app.py:1"]),
        ({"app.py": "import own.gone", "own/__init__.py": ""}, ["E app.py:1"]),
        ({"app.py": "import data", "data/a.png": ""}, ["E app.py:1"]),
        ({"app.py": "sys.path.append(x)\nimport own", "third/own.py": "import a"}, ["E third/own.py:1"]),
        ({"app.py": "os.system('git clone x'); sys.path.append('x')\nimport a"}, ["W app.py:2"]),
        (
            {"app.py": "from p import A", "p/__init__.py": LAZY, "p/a.py": "import x", "p/b.py": "import y"},
            ["E p/a.py:1", "W p/b.py:1"],
        ),
        (
            {"app.py": "import p", "p/__init__.py": "from .sub.m import f", ".gitmodules": "path = p/sub"},
            ["E p/__init__.py:1", "E p/sub"],
        ),
        ({"app.py": "import own", "own.py": "\n!pip install a"}, ["E own.py:2"]),
        ({"app.py": "from models import Net", "models.py": "", "models/a.pt": ""}, []),
        ({"app.py": "import own.inner", "own.py": "", "own/inner.py": ""}, ["E app.py:1"]),
        ({"app.py": "from .own import f", "own.py": ""}, ["E app.py:1"]),
        ({"app.py": "from json.own import f", "json/own.py": ""}, ["E app.py:1"]),
        ({"app.py": "sys.path.append('src')\nimport own", "src/own.py": "", "src/__init__.py": ""}, []),
        ({"app.py": "import paths, own", "paths.py": "sys.path.append(x)", "lib/own.py": ""}, []),
        ({"app.py": "sys.path.append('.')\nimport logging", "train/logging.py": "import a"}, []),
        ({"app.py": "sys.path.insert(0, 'b')\nimport own", "a/own.py": "import x", "b/own.py": ""}, []),
        ({"app.py": "os.system('git clone URL/Repo')\nimport Repo"}, ["W app.py:2"]),
        ({"README.md": "---\nsdk: gradio\napp_file: main.py\n---"}, ["E README.md:3"]),
    ],
)
def test_an_import_that_nothing_provides(tmp_path, files, expected):
    if ".gitmodules" in files:
        (tmp_path / "p/sub").mkdir(parents=True)
    assert [f"{each.severity[0].upper()} {each.file}" for each in findings(tmp_path, files)] == expected


def test_a_module_that_git_ignores_is_not_on_the_space(tmp_path):
    files = {"app.py": "import settings", "settings.py": "", ".gitignore": "settings.py"}
    commit_all(write_files(tmp_path, files))
    assert ["`settings`" in each.message for each in findings(tmp_path, files)] == [True]


@pytest.mark.parametrize(("fallback", "severity"), [("mesh.py", "warning"), ("other.py", "error")])
def test_the_needed_extension_is_the_error_and_a_relative_import_must_change(tmp_path, fallback, severity):
    files = {
        "app.py": "try:\n    from gen.render import draw\nexcept Exception:\n    pass",
        "gen/render/draw.py": "from .mesh import inpaint\ndef draw():\n    import raster",
        f"gen/render/{fallback}": "",
        **extension("gen/render", "mesh"),
        **extension("gen/raster", "raster"),
    }
    found = {each.file: each for each in findings(tmp_path, files)}
    assert {name: each.severity for name, each in found.items()} == {
        "./gen/raster": "error",
        "./gen/render": "warning",
        "gen/render/draw.py:1": severity,
    }
    assert found["gen/render/draw.py:1"].message.endswith("Change it to import `mesh`")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            "s = [f'{d}/a.cpp']\ns += glob(d + '/*.cu')\nload('x', s, extra_cuda_cflags=['-O3', '-DA'])",
            "`hubkernels wheel ops/a.cpp ops/k.cu --name x '--cuda-flags=-O3 -DA' --for zerogpu --torch 2.13",
        ),
        ("load('x', ['ops/a.cpp'], extra_include_paths=['ops'])", "ops/a.cpp --name x --include ops --for"),
        (
            "load('x', ['ops/a.cpp'], extra_cflags=[f'-DN={n}'])",
            "with the values of `extra_cflags` as --cxx-flags",
        ),
        ("s = ['ops/a.cpp']\ns.append('ops/k.cu')\nload('a', s)", "wheel ops/a.cpp ops/k.cu --for"),
        ("f = ['-DA']\nload('a', ['ops/a.cpp'], f)", "ops/a.cpp --cxx-flags=-DA --for"),
        ("f = ['-DA']\nif debug: f.append('-g')\nload('a', ['ops/a.cpp'], f)", "values of `extra_cflags`"),
        ("f = ['-O3']\nif nt: f = ['/O2']\nload('a', ['ops/a.cpp'], f)", "values of `extra_cflags`"),
        ("load('select', ['ops/a.cpp'])", '`__import__("select_ext")`'),
        ("load('x', ['ops/a.cpp', join(version, 'twin.cu')])", "With the call's sources as FILES"),
        ("load_inline('x', c, cuda_sources=None)", "as x.cpp. Then run"),
        ("load('x', sources())", "With the call's sources as FILES"),
        (
            "load_inline('x', c, cuda_sources=k, functions=['f'])",
            'm.def("f", &f); }`. Save its `cuda_sources`',
        ),
    ],
)
def test_a_call_that_compiles_is_told_its_command(tmp_path, code, words):
    files = {"app.py": f"from torch.utils.cpp_extension import *\n{code}", "ops/k.cu": "", "far/b/k.cu": ""}
    files |= {"far/v1/twin.cu": "", "far/v2/twin.cu": ""}
    (found,) = findings(tmp_path, {**files, "ops/a.cpp": "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"})
    assert (found.rule, found.severity) == ("jit", "error")
    assert words in found.message


def test_each_call_on_a_line_is_told_its_own_command(tmp_path):
    app = "from torch.utils.cpp_extension import load\na, b = load('x', one()), load('y', other())"
    first, second = findings(tmp_path, {"app.py": app})
    assert "--name x" in first.message and "--name y" in second.message


@pytest.mark.parametrize(
    ("files", "requires"),
    [
        (
            {"pyproject.toml": "[project]\ndependencies = ['a']\noptional-dependencies.x = ['b']"},
            ("a", "b ; extra == 'x'"),
        ),
        ({"pyproject.toml": "[project]\ndynamic = ['dependencies']"}, None),
        (
            {"PKG-INFO": "Metadata-Version: 1.1", "p.egg-info/requires.txt": "a\n", "setup.py": "setup(**k)"},
            ("a",),
        ),
        ({"PKG-INFO": "Metadata-Version: 2.1", "setup.py": "setup(**k)"}, None),
        ({"PKG-INFO": "Metadata-Version: 2.4\nRequires-Dist: a"}, ("a",)),
        ({"setup.py": "r = ['a']\nsetup(install_requires=r)"}, ("a",)),
        ({"setup.py": "r = ['a']\nsetup(install_requires=r, setup_requires=r)"}, ("a",)),
        ({"setup.py": "r = ['a']\nr.append(b)\nsetup(install_requires=r)"}, None),
        ({"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires =\n a\n b"}, ("a", "b")),
        ({"setup.py": "print 'old'"}, None),
        ({"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires =\n # core\n a  # why"}, ("a",)),
        ({"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires = file: a.txt"}, None),
        ({"setup.py": "setup(extras_require={'x': 'ab'})"}, ("ab ; extra == 'x'",)),
        ({"setup.py": "setup(extras_require={':os_name==\"nt\"': ['a']})"}, ('a ; (os_name=="nt")',)),
    ],
)
def test_what_a_source_requires_is_read_only_where_it_is_spelled_out(tmp_path, files, requires):
    assert declared_metadata(PackageFolder(write_files(tmp_path, files))).requires == requires


@pytest.mark.parametrize(("binding", "name"), [("own", "other"), ("TORCH_EXTENSION_NAME", "no-name")])
def test_a_name_that_the_module_cannot_get_is_refused(tmp_path, binding, name):
    write_files(tmp_path, {"a.cpp": f"PYBIND11_MODULE({binding}, m) {{}}"})
    with pytest.raises(UsageError, match=f"cannot be named {name}"):
        hubkernels.build_wheels(tmp_path / "a.cpp", name=name, out=tmp_path)
