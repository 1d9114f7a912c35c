"""A package must do the same under a name of the client's choice as under its own."""

import importlib
import importlib.util
import sys
from types import ModuleType
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubkernels.errors import UsageError
from hubkernels.porting.imports import lookups_by_name, with_relative_imports
from hubkernels.porting.layout import Layout

FILES = {
    "pkg": "pkg/__init__.py",
    "pkg.a": "pkg/a.py",
    "pkg.sub": "pkg/sub/__init__.py",
    "pkg.sub.b": "pkg/sub/b.py",
    "pkg.sub.pkg": "pkg/sub/pkg.py",
    "side": "side/__init__.py",
    "side.c": "side/c.py",
    "lone": "lone.py",
}
FORMS = [
    "import {module}",
    "import {module} as m",
    "import os, {module}, json as j",
    "import \\\n  {module}",
    "from {module} import WHO as who",
    "from {module} import *",
    "from \\\n {module} import (WHO as who,  # import é\n  WHO as again,\n)",
    "from {parent} import {last}",
    "é = 'import pkg'; import {module}; after = 1",
    "def {last}(): pass",  # An attribute can hide a module of the same name.
]
PLACES = [
    "{statement}\nsee(globals())",
    "if True: {statement}\nsee(globals())",
    "try: {statement}\nexcept (ImportError, AttributeError) as error: see(dict(error=type(error).__name__))",
    "def later(): {statement}; see(locals())\nLATER.append(later)",
    "class Holder: {statement}; see(locals())",
]


@st.composite
def steps(draw):
    module, form, place = (draw(st.sampled_from(choices)) for choices in (sorted(FILES), FORMS, PLACES))
    parent, _, last = module.rpartition(".")
    if "*" in form or form.startswith("def"):
        place = PLACES[0]
    return place.format(
        statement=form.format(module=module, parent=parent or "pkg", last=last if parent else "a")
    )


def observed(folder, files, load):
    """Each binding that the modules see, with its line, in the order in which they run."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    seen, later = [], []

    def see(names):
        frame = sys._getframe(1)
        shown = {name: getattr(value, "WHO", value) for name, value in names.items() if name[:2] != "__"}
        kept = {name: value for name, value in shown.items() if isinstance(value, str | int)}
        # A package also has those of its submodules as attributes that anybody has imported.
        for name in [
            name for name in kept if isinstance(names[name], ModuleType) and name in ("side", "lone")
        ]:
            if frame.f_globals["WHO"] == "pkg" and names is frame.f_globals:
                del kept[name]
        seen.append((frame.f_globals["WHO"], frame.f_lineno, kept))

    with (
        mock.patch.dict(sys.modules),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
        mock.patch.object(sys, "dont_write_bytecode", True),
        mock.patch.multiple("builtins", see=see, LATER=later, create=True),
    ):
        try:
            load()
            for function in later:
                function()
        except (ImportError, AttributeError) as error:
            seen.append(type(error).__name__)
    return seen


@settings(max_examples=150)
@given(
    st.fixed_dictionaries({name: st.lists(steps(), max_size=3) for name in FILES}),
    st.sampled_from(["\n", "\r\n"]),
)
def test_generated_packages_do_the_same_before_and_after(tmp_path_factory, bodies, newline):
    files = {}
    for name, body in bodies.items():
        text = "\n".join([f"WHO = {name!r}", "__all__ = ['STAR']", "STAR = WHO", *body, ""])
        files[FILES[name]] = text.replace("\n", newline).encode()
    layout = Layout.of(files, {}, "pkg", None)
    moved = {f"kernel/{name}": content for name, content in layout.package(files, {}).items()}
    folder = tmp_path_factory.mktemp("package")

    def load_as_the_client_does():
        spec = importlib.util.spec_from_file_location("_kernel_1234", folder / "after/kernel/__init__.py")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])

    before = observed(folder / "before", files, lambda: importlib.import_module("pkg"))
    assert observed(folder / "after", moved, load_as_the_client_does) == before


HOMES = {"pkg": (), "ext": ("ext",)}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"from pkg.a import b  # Kept.\n", b"from ..a import b  # Kept.\n"),
        (b"from ext import f\nimport pkgs\n", b"from ..ext import f\nimport pkgs\n"),
        (b"\xef\xbb\xbffrom pkg import a\n", b"\xef\xbb\xbffrom .. import a\n"),
        (
            b"# coding: latin-1\nx = '\xe9'; from pkg import a\n",
            b"# coding: latin-1\nx = '\xe9'; from .. import a\n",
        ),
        (b"from .pkg import a\r\n", b"from .pkg import a\r\n"),
        (b"print 'from pkg import a'\n", b"print 'from pkg import a'\n"),
    ],
)
def test_only_the_imports_change(source, expected):
    assert with_relative_imports(source, "sub/module.py", HOMES) == expected


@pytest.mark.parametrize(
    ("line", "is_found"),
    [
        ("importlib.import_module('pkg.a')", True),
        ("import_module(f'pkg.{name}')", True),
        ("__import__(name)", True),
        ("importlib.metadata.version('pkg')", True),
        ("sys.modules['ext']", True),
        ("import_module('.a', __package__)", False),
        ("import_module(f'{__name__}.a')", False),
        ("import_module('torch.' + name)", False),
        ("version(name)", False),
        ("version('My_Dist')", True),
        ("metadata.version(__package__)", True),
        ("version('torch')", False),
        ("print('pkg')", False),
    ],
)
def test_a_lookup_by_name_is_found(line, is_found):
    assert list(lookups_by_name(f"\n{line}\n".encode(), HOMES, "my-dist")) == [2] * is_found


def test_only_a_compiled_module_can_be_taken_alone():
    files = dict.fromkeys(["pkg/__init__.py", "ext.abi3.so"], b"")
    with pytest.raises(UsageError, match="Choose from ext"):
        Layout.of(files, {"ext": "ext.abi3.so"}, "pkg", "_C")


@pytest.mark.parametrize(
    ("inside", "home"),
    [
        ({"__init__.py": b"import ext\ndef f():\n    ext = 1"}, ("ext",)),
        ({"ext.py": b""}, ("_modules", "ext")),
        ({"__init__.py": b"if 1:\n    def ext(): pass"}, ("_modules", "ext")),
        ({"__init__.py": b"from other import f as ext"}, ("_modules", "ext")),
        ({"__init__.py": b"from .a import *", "a.py": b"ext = 1"}, ("_modules", "ext")),
    ],
)
def test_a_module_that_moves_in_takes_no_name_of_the_package(inside, home):
    files = {
        "pkg/__init__.py": b"",
        "ext.abi3.so": b"",
        **{f"pkg/{name}": text for name, text in inside.items()},
    }
    layout = Layout.of(files, {"ext": "ext.abi3.so"}, "pkg", None)
    assert layout.homes["ext"] == home
    assert "/".join(home) + ".abi3.so" in layout.package(files, {})


def test_the_distributions_package_is_found_and_what_lay_beside_it_comes_along():
    files = dict.fromkeys(
        ["FastOps/__init__.py", "helpers/__init__.py", "cfg/a.yaml", "x-1.dist-info/A"], b""
    )
    files["FastOps/paths.py"] = (
        b"\nCONFIG = Path(__file__).parent.parent / 'cfg'\nHERE = Path(__file__).parent"
    )
    layout = Layout.of(files, {}, "fast-ops", None)
    assert sorted(layout.package(files, {})) == [
        "__init__.py",
        "cfg/a.yaml",
        "helpers/__init__.py",
        "paths.py",
    ]
    assert layout.lookups(files, "fast-ops") == ["FastOps/paths.py:2"]
