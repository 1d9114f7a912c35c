import io
import zipfile

import kernels
import pytest
import torch
from support.findings import assert_only
from support.python_kernel import write_variant

from hubkernels.audit import check_folder

EXPORTS = 'from . import layers\n__all__ = ["layers"]\n'
LAYER = """\
from torch import nn
class Good(nn.Module):
    "A layer."
    weight: int
    has_backward: bool = False
    can_torch_compile = True
    def forward(self, x): ...
"""


@pytest.fixture
def check(tmp_path):
    def run(source, files=None, **metadata):
        files = ({} if source is None else {"__init__.py": source}) | (files or {})
        return check_folder(write_variant(tmp_path / "torch-cpu", files, **metadata)).variants[0]

    return run


@pytest.mark.parametrize(
    "source",
    [
        "import math, torch.nn, triton\nfrom . import helper\nfrom .helper import x\nfrom .sub.deep import y",
        "try:\n    import flash_attn\nexcept (OSError, ImportError):\n    pass",
        "with contextlib.suppress(ImportError):\n    from .gone import x",
        "if typing.TYPE_CHECKING:\n    import tiny_op",
        "if __name__ == '__main__':\n    import tiny_op",
        b"\xef\xbb\xbfimport torch\r\nx = '\\d'\r\n",
        "raise SystemExit('never run')",
    ],
)
def test_good_python(check, source):
    assert check(source, {"helper.py": "", "sub/deep.py": "from ..helper import x"}).findings == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("from tiny_op.helper import x", "its own tiny_op"),
        ("def f():\n    import tiny_op._ops", "__init__.py:2"),
        ("import helper", "its own helper"),
        ("from .gone import x", ".gone, which is not in the variant"),
        ("try:\n    from .gone import x\nexcept ImportError as e:\n    raise OSError from e", ".gone, which"),
        ("from ..helper import x", "..helper"),
        ("from . import sub", "sub/__init__.py:1: imports .helper"),
    ],
)
def test_imports_that_fail_under_the_client(check, source, words):
    assert_only(
        check(source, {"helper.py": "", "sub/__init__.py": "from .helper import x"}), "imports", words
    )


def test_other_packages_must_be_declared(check):
    assert_only(check("import einops"), "imports", "einops", severity="warning")


def test_a_declared_package_may_be_imported(check):
    assert check("import einops", **{"python-depends": ["einops"]}).findings == []


def test_a_lazy_import_of_a_missing_module_is_a_warning(check):
    assert_only(check("def f():\n    from .gone import x"), "imports", ".gone", severity="warning")


@pytest.mark.parametrize("source", ["def f(:", b"\xff\xfe\x00", "x = " + "(" * 5000], ids=len)
def test_python_that_does_not_parse(check, source):
    assert_only(check(source), "python-syntax", "__init__.py")


def test_syntax_newer_than_the_oldest_python(check):
    assert_only(check("match x:\n    case 1: pass"), "python-syntax", "3.10", severity="warning")


def test_an_op_with_a_fixed_name(check):
    source = "@torch.library.custom_op('mine::relu', mutates_args=())\ndef relu(x): ..."
    assert_only(check(source), "op-namespace", "mine::relu", severity="warning")


def test_a_good_layer_beside_other_classes(check):
    others = "class _Private(nn.Module):\n    x = 1\nclass Config:\n    x = 1\n"
    assert check(EXPORTS, {"layers.py": LAYER + others}).findings == []


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (
            LAYER + "    def __init__(self): ...",
            "layers.py:8: kernelize cannot use Good, because it has a constructor",
        ),
        (LAYER + "    def helper(self): ...", "the member helper"),
        (LAYER + "    eps: float = 1e-5", "the member eps"),
        ("import torch\nclass Empty(torch.nn.Module): ...", "no forward"),
        ("from .base import _Base\nclass Derived(_Base):\n    def forward(self): ...", "base.py:2"),
    ],
)
def test_layers_with_state(check, layer, words):
    assert_only(
        check(EXPORTS, {"layers.py": layer, "base.py": "class _Base(nn.Module):\n    x = 1"}), "layers", words
    )


def test_layers_are_followed_through_imports_and_one_bad_among_good_is_a_warning(check):
    files = {
        "layers/__init__.py": "from .a import *\nfrom .b import Bad as Renamed",
        "layers/a.py": "from . import *\n" + LAYER,
        "layers/b.py": LAYER.replace("Good", "Bad") + "    size = 3",
    }
    assert_only(check(EXPORTS, files), "layers", "Renamed", "layers/b.py:8", severity="warning")


@pytest.mark.parametrize(
    ("bases", "body"),
    [
        ("nn.Module, _Mixin", "call_super_init = True"),
        ("_Mixin, nn.Module", ""),
        ("_Plain, _Stateful", ""),
        ("_Plain", "def extra_repr(self): ..."),
        ("_Plain", "_cache = None"),
    ],
)
def test_the_verdict_on_a_layer_is_kernelizes(check, bases, body):
    source = f"""
        from torch import nn
        class _Mixin:
            def __init__(self): ...
        class _Plain(nn.Module): ...
        class _Stateful(nn.Module):
            def __init__(self): ...
        class Layer({bases}):
            {body}
            def forward(self, x): ...
    """
    report = check(EXPORTS, {"layers.py": source})

    @kernels.use_kernel_forward_from_hub("Tiny")
    class Host(torch.nn.Module):
        def forward(self, x): ...

    repository = kernels.LocalLayerRepository(report.path, layer_name="Layer")
    with kernels.use_kernel_mapping({"Tiny": {"cpu": repository}}, inherit_mapping=False):
        try:
            kernels.kernelize(Host(), mode=kernels.Mode.INFERENCE, device="cpu")
        except TypeError:
            assert_only(report, "layers")
        else:
            assert report.findings == []


def test_a_layer_that_is_imported_under_try_is_checked(check):
    layers = "try:\n    from .fast import Good\nexcept ImportError:\n    Good = None"
    assert_only(
        check(EXPORTS, {"layers.py": layers, "fast.py": LAYER + "    size = 3"}), "layers", "fast.py:8"
    )


def test_layers_must_be_exported(check):
    report = check("from . import layers\n__all__ = []", {"layers.py": LAYER})
    assert_only(report, "layers", "__all__", severity="warning")


def test_the_older_nested_layout(check):
    assert_only(check(None, {"tiny_op/__init__.py": "import tiny_op"}), "imports", "tiny_op/__init__.py:1")


def test_the_zip_layout(check):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("__init__.py", "import tiny_op")
    assert_only(check(None, {"_zipped.zip": archive.getvalue()}, id="_zipped"), "imports", "__init__.py:1")
    assert_only(check(None, {"_zipped.zip": archive.getvalue()[:-9]}, id="_zipped"), "layout", "unpacked")
