import importlib.util
import inspect
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.interface.reading import read_interface


def read(init, **modules):
    files = {"__init__.py": init} | {f"{name.replace('__', '/')}.py": text for name, text in modules.items()}
    files = {
        path.replace("/init.py", "/__init__.py"): textwrap.dedent(text).encode()
        for path, text in files.items()
    }
    return read_interface(files.get).symbols


PACKAGE = {
    "init": """
        import math
        from . import layers, more
        from .functions import *
        from .functions import __all__ as _names, hidden as shown
        from .deep.inner import far
        alias = more.extra
        __all__ = [*_names, "layers", "shown", "alias"] + more.__all__
        __all__ += ["far"]
        from .more import *
    """,
    "functions": """
        from typing import overload
        __all__ = ("one",)
        @overload
        def one(x): ...
        @overload
        def one(out, x): ...
        def one(first, x=None, /, *, eps=1e-5):
            '''Adds
            one.

            Not this.'''
        def hidden(*rest, **options): ...
    """,
    "more": """
        __all__ = []
        __all__.append("extra")
        try:
            from .deep import extra
        except ImportError:
            extra = None
    """,
    "deep__init": "from .inner import far as extra",
    "deep__inner": "from ..functions import hidden\ndef far(a, b=2): ...",
    "layers": """
        from math import pi
        class _Base:
            can_torch_compile: bool = True
            def forward(self, x): ...
        class Fast(_Base): ...
        class Plain:
            has_backward = False
            def forward(self, x, y=None): ...
    """,
}


def test_it_reads_what_python_would_import(tmp_path):
    for name, text in PACKAGE.items():
        path = tmp_path / (name.replace("__", "/").replace("init", "__init__") + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
    spec = importlib.util.spec_from_file_location("read_by_ast", tmp_path / "__init__.py")
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)

    symbols = read(**PACKAGE)
    assert [name for name in symbols if "." not in name] == [
        each for each in package.__all__ if each != "layers"
    ]
    for name in ("one", "alias", "extra", "far"):
        real = inspect.signature(getattr(package, name)).parameters.values()
        assert [(each.name, each.required) for each in symbols[name].parameters] == [
            (each.name, each.default is each.empty) for each in real
        ]
    assert (symbols["one"].signatures, symbols["one"].summary) == (("(x)", "(out, x)"), "Adds one.")


def test_layers_have_their_flags_and_forward_from_their_bases():
    layers = {name: symbol for name, symbol in read(**PACKAGE).items() if symbol.kind == "layer"}
    assert {name: (each.signatures, set(each.abilities)) for name, each in layers.items()} == {
        "layers.Fast": (("(self, x)",), {"has_backward", "can_torch_compile"}),
        "layers.Plain": (("(self, x, y=None)",), set()),
    }


@pytest.mark.parametrize("declaration", ["", "__all__ = [name for name in dir() if name[0] != '_']"])
def test_without_a_readable_all_every_public_name_of_the_package_counts(declaration):
    source = f"import torch\nfrom math import *\nfrom .a import f\ndef _g(): ...\nX, Y = 1, 2\n{declaration}"
    assert list(read(source, a="def f(): ...")) == ["f", "X", "Y"]


@pytest.mark.parametrize(
    "source",
    [
        "from .a import f",
        "from . import f",
        "f = g\ng = f",
        "from .gone import f",
        "from ....up import f",
        "f = [f]",
    ],
)
def test_cycles_and_missing_modules_leave_a_name_with_no_signature(source):
    symbols = read(f"{source}\n__all__ = ['f']", a="from . import f")
    assert [(name, each.parameters) for name, each in symbols.items()] == [("f", None)]


def test_a_bom_and_crlf_change_nothing():
    source = 'def f(x):\n    """Größe."""\n'
    saved = b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode()
    assert read_interface({"__init__.py": saved}.get) == read_interface({"__init__.py": source.encode()}.get)


LINES = [
    "from .a import *",
    "from . import a",
    "from .a import __all__",
    "__all__ = a.__all__ + f",
    "f = a.f",
]
LINES += [
    "f = [f]",
    "__all__ = f",
    "class f(a.f): ...",
    "def f(x=f): ...",
    "from . import *",
    "layers = a",
    "(" * 300,
    "\0",
]


@given(st.lists(st.sampled_from(LINES)), st.lists(st.sampled_from(LINES[:-2])))
def test_any_source_is_read_or_is_a_syntax_error(init, other):
    try:
        symbols = read("\n".join(init), a="\n".join(other))
    except SyntaxError:
        return
    assert all(name.removeprefix("layers.").isidentifier() for name in symbols)


def test_a_function_may_have_the_name_of_its_module():
    symbols = read("from .relu import relu", relu="def relu(x: 'T', n: int = 1, *a, k=(1, 2)) -> int: ...")
    assert symbols["relu"].signatures == ("(x: T, n: int = 1, *a, k=(1, 2)) -> int",)


def test_the_first_branch_wins_over_a_fallback():
    source = "try:\n    from .a import f\nexcept ImportError:\n    def f(): ..."
    assert read(source, a="def f(x): ...")["f"].signatures == ("(x)",)


def test_nothing_of_the_package_runs(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert list(read(f"{touch}\nfrom .a import *", a=f"def f(x={touch}): ...")) == ["f"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("body", "required", "optional"),
    [
        ("return f(x, self.weight, self.eps)", "weight eps", ""),
        ("return self.weight.to(x).sum() + self.weight.shape[0] + self.weight.device.index", "weight", ""),
        ("return self.act(x) if self.training else next(self.parameters())", "act", ""),
        ("return self.config.eps", "config config.eps", ""),
        ("config = self.config; return config.eps", "config config.eps", ""),
        ("me = self; return getattr(me, 'eps')", "eps", ""),
        ("return getattr(self, 'eps', 1e-5)", "", "eps"),
        ("return self.proj.bias if hasattr(self, 'proj') else None", "", "proj proj.bias"),
        ("self.calls += 1; self.last = x", "calls", ""),
        ("return helper(x, self)", "scale", ""),
        ("return helpers.helper(x, module=self)", "scale", ""),
        ("return super().forward(x)", "inherited", ""),
        ("return _Base.forward(self, x)", "inherited", ""),
        ("return Scale.apply(x, self)", "factor", ""),
        ("def step(module, y): return module.bias\n                return tiled(step, self, x)", "bias", ""),
        ("return x.eps", "", ""),
        ("try: return self.a.b\n                except Exception: return self.a", "a", "a.b"),
        ("try: return self.a\n                except AttributeError: raise", "a", ""),
    ],
)
def test_what_a_layer_reads_from_self(body, required, optional):
    layers = f"""
        from . import helpers
        from .helpers import helper
        class _Base(nn.Module):
            def forward(this, x): return this.inherited
        class Scale(torch.autograd.Function):
            def forward(ctx, x, module): return module.factor
        class Norm(_Base):
            weight: Tensor
            eps: float
            def forward(self, x):
                {body}
    """
    helpers = "def helper(x, module): return helper(x, module) * module.scale"
    layer = read("from . import layers", layers=layers, helpers=helpers)["layers.Norm"]
    assert (layer.attributes, layer.optional_attributes) == (set(required.split()), set(optional.split()))
