"""The guard sees all that a user can reach, and passes what only says the same another way."""

import dataclasses
import inspect
import json
import math
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.publisher.guard import api_of, find_breaks, find_stragglers
from hubkernels.release.folder import PublishedFolder

IMPORTS = """import enum, functools, math, torch, triton
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, NamedTuple
from torch import nn
"""
CUDA = "torch-stable-abi210-cu130-x86_64-linux"


def variant(text="", name="torch-cpu", **metadata):
    """`text` is __init__.py. A line "--- PATH" starts another file."""
    files = {
        "metadata.json": json.dumps({"name": "op"} | {k.replace("_", "-"): v for k, v in metadata.items()})
    }
    for part in f"__init__.py\n{text}".split("\n--- "):
        path, _, source = part.partition("\n")
        files[path] = IMPORTS * path.endswith(".py") + source
    contents = {f"build/{name}/{path}": source.encode() for path, source in files.items()}
    return PublishedFolder(name, dict.fromkeys(contents, 0), contents.get)


def breaks(template, old, new):
    found = find_breaks([variant(template.replace("$", old))], [variant(template.replace("$", new))])
    return [fault.removesuffix(" (torch-cpu)") for fault in found]


DEFAULT = "__all__ = ['f']\n$\n--- config.py\nEIGHTH = 1 / 8\nclass Sizes:\n    block = 64"
CLASS = "__all__ = ['C']\nclass _Base:\n    def kept(self): ...\nclass C(_Base):\n    $"
BASE = "__all__ = ['C']\nfrom .base import B\nclass C(B): ...\n--- base.py\nclass B(nn.Module):\n    $"
RECORD = "@dataclass\nclass _A:\n    a: int\n@dataclass\nclass C(_A):\n    $"
ENUM = "class E(enum.IntEnum):\n    $"
DEEP = """from . import a
--- a/__init__.py
from . import b
--- a/b.py
from .. import a
$
--- a/_c.py
def g(): ..."""
LAYER = """__all__ = []
from . import layers
--- layers.py
class L(nn.Module):
    def forward(self): ...
    $"""
AUTOGRAD = "__all__ = ['f']\nclass _F(torch.autograd.Function):\n    @staticmethod\n    $\nf = _F.apply"
NAME = "__all__ = ['f']\ndef _f(x, eps=1): ...\n$"
OPERATOR = """from ._ops import ops
f = ops.f
--- _ops.py
ops = torch.ops._op
--- symbols.json
{"functions": [{"name": "f", "schema": "(Tensor(a!) x, $) -> ()"}]}"""


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("def f(x=1.0): ...", "def f(x=1/8): ...", "0.125, not 1"),
        ("def f(x=1.0): ...", "def f(x=torch.float16): ...", "torch.float16, not 1"),
        ("def f(x=torch.half): ...", "def f(x=None): ...", "None, not torch.float16"),
        ("def f(x=math.sqrt(4)): ...", "def f(x=-math.inf): ...", "-inf, not 2"),
        ("A = 1\nB = A * 2\ndef f(x=B): ...", "A = 2\nB = A * 2\ndef f(x=B): ...", "4, not 2"),
        ("A = 1\ndef f(x=A): ...", "A = 1\nA += 1\ndef f(x=A): ...\nA = 1", "2, not 1"),
        ("A, B = 1, 2\ndef f(x=B): ...", "A, B = 2, 1\ndef f(x=B): ...", "1, not 2"),
        ("A = 1\nif a: A = 2\ndef f(x=A): ...", "A = 3\nif a: A = 2\ndef f(x=A): ...", "2 if a else 3, not"),
        ("from torch import int8 as T\ndef f(x=T): ...", "from torch import int16 as T\ndef f(x=T): ...", ""),
        ("def _d(): return 1\ndef f(x=_d()): ...", "def _d(): return 2\ndef f(x=_d()): ...", "2, not 1"),
        (
            "def _d(): a = 1; return a\ndef f(x=_d()): ...",
            "def _d(): a = 2; return a\ndef f(x=_d()): ...",
            "",
        ),
        ("def f(x=lambda a: a): ...", "def f(x=lambda a: -a): ...", ""),
        ("def f(x=9**9**9): ...", "def f(x='a' * 10**12): ...", ""),
    ],
)
def test_a_changed_default_is_refused(old, new, shown):
    [fault] = breaks(DEFAULT, old, new)
    assert fault.startswith(f"f has the default x={shown}")


@pytest.mark.parametrize(
    ("old", "new", "before"),
    [
        ("0.125", "1 / 8", ""),
        ("0.125", "config.EIGHTH", "from . import config"),
        ("64", "Sizes.block", "from .config import Sizes"),
        ("1e-5", "10**-5", ""),
        ("2**-0.5", "1 / math.sqrt(2)", ""),
        ("-float('inf')", "-math.inf", ""),
        ("1024", "1 << 10", ""),
        ("torch.half", "float16", "from torch import float16"),
        ("torch.nn.functional.relu", "F.relu", "import torch.nn.functional as F"),
        ("(-1, -1)", "(N,) * 2", "N: int = -1"),
        ("{'a': 1, 'b': 2}", "dict(b=2, a=1.0)", ""),
        ("1e-5", "D['eps']", "D = {'eps': 0.00001}"),
        ("lambda a: a", "lambda b: b", ""),
        ("object()", "_MISSING", "_MISSING = object()"),
    ],
)
def test_another_spelling_of_a_default_passes(old, new, before):
    assert breaks(DEFAULT, f"def f(x={old}): ...", f"{before}\ndef f(x={new}): ...") == []


ARITHMETIC = st.recursive(
    st.sampled_from(["1", "2", "0.5", "A", "math.pi"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
    max_leaves=4,
)


@given(ARITHMETIC, ARITHMETIC)
def test_two_defaults_differ_when_python_says_so(old, new):
    values = [eval(text, {"A": 3, "math": math}) for text in (old, new)]
    assert bool(breaks("A = 3\ndef f(x=$): ...", old, new)) != math.isclose(*values)


@pytest.mark.parametrize(
    ("template", "old", "new", "fault"),
    [
        (CLASS, "def m(self): ...", "pass", "C.m is gone"),
        (CLASS, "def m(self, x=1): ...", "def m(self, x=2): ...", "C.m has the default x=2, not 1"),
        (
            CLASS,
            "A = 1\n    def m(self, x=A): ...",
            "A = 2\n    def m(self, x=A): ...",
            "C.m has the default",
        ),
        (CLASS, "def __call__(self, x): ...", "def __call__(self, y): ...", "C.__call__ no longer takes x"),
        (CLASS, "def __len__(self): ...", "pass", "C.__len__ is gone"),
        (CLASS, "@property\n    def p(self): ...", "def p(self): ...", "C.p is now a function, not a value"),
        (
            CLASS,
            "@p.setter\n    def p(s, v): ...",
            "@property\n    def p(s): ...",
            "C.p can no longer be set",
        ),
        (
            CLASS,
            "@staticmethod\n    def m(x): ...",
            "def m(self, x): ...",
            "C.m can no longer be used without",
        ),
        (CLASS, "class N:\n        def m(self): ...", "class N: ...", "C.N.m is gone"),
        (CLASS, "def __init__(s): s.eps = 1", "def __init__(s): s.tiny = 1", "C.eps is gone"),
        (CLASS, "pass", "def __init__(self, x): ...", "C now requires x"),
        (CLASS, "def __new__(cls, x=1): ...", "def __new__(cls): ...", "C no longer takes x"),
        (BASE, "def m(self): ...", "pass", "C.m is gone"),
        (BASE, "def forward(self, x): ...", "def forward(self, x, y): ...", "C.forward now requires y"),
        (BASE, "def __init__(s): s.register_buffer('w', 0)", "pass", "C.w is gone"),
        ("class C($): ...", "nn.Module", "", "C no longer derives from Module"),
        ("class C($): ...", "KeyError", "LookupError", "C no longer derives from KeyError"),
        (RECORD, "b: int = 1", "b: int = field(default=2)", "C has the default b=2, not 1"),
        (RECORD, "b: int", "b: int\n    c: int", "C now requires c"),
        (RECORD, "b: int", "_: KW_ONLY\n    b: int", "C takes b in another place"),
        (RECORD, "b: int = field(init=False)", "pass", "C.b is gone"),
        ("class C(NamedTuple):\n    $", "a: int; b: int", "b: int; a: int", "C takes a in another place"),
        (ENUM, "A = 1; B = 2", "A = 1", "E.B is gone"),
        (ENUM, "A = enum.auto()", "Z = enum.auto(); A = enum.auto()", "E.A has the value 2, not 1"),
        (DEEP, "def f(): ...", "", "a.b.f is gone"),
        (DEEP, "from ._c import g", "", "a.b.g is gone"),
        (DEEP, "SIZE = 1", "", "a.b.SIZE is gone"),
        (DEEP, "class C:\n    def m(s, x=1): ...", "class C:\n    def m(s, x=2): ...", "a.b.C.m has the"),
        (LAYER, "def m(self): ...", "", "layers.L.m is gone"),
        (LAYER, "", "def __init__(self, size): ...", "layers.L.__init__ now requires size"),
        (AUTOGRAD, "def forward(ctx, x): ...", "def forward(ctx, x, y): ...", "f now requires y"),
        (NAME, "def f(): ...", "f = 3", "f is now a value, not a function"),
        (NAME, "def f(): ...", "f = None", "f is now a value, not a function"),
        (NAME, "def f(): ...", "f = torch.float16", "f is now a value, not a function"),
        (NAME, "def f(): ...", "class f: ...", "f is now a class, not a function"),
        (NAME, "def f(): ...", "async def f(): ...", "f is now a coroutine, not a function"),
        (NAME, "f = (1, 2)", "def f(): ...", "f is now a function, not a value"),
        (NAME, "def f(): ...", "", "f is gone"),
        (NAME + "\nif xpu:\n    def f(x): ...", "def f(x): ...", "def f(): ...", "f no longer takes x"),
        (NAME, "f = _f", "f = functools.partial(_f, eps=2)", "f takes eps in another place"),
        (NAME, "f = lambda x=1: x", "f = torch.compile(lambda x=2: x)", "f has the default x=2, not 1"),
        ("$\n--- m.py\n", "from . import m", "def m(): ...", "m is now a function, not a module"),
        ("class _C:\n    $\nc = _C()", "def m(self): ...", "pass", "c.m is gone"),
        (OPERATOR, "int[2] n=[1, 1]", "int[2] n=[1, 2]", "f has the default n=[1, 2], not [1, 1]"),
        (OPERATOR, "int n", "*, int n", "f takes n in another place"),
    ],
)
def test_a_break_is_found_wherever_a_user_can_reach(template, old, new, fault):
    assert breaks(template, old, new)[0].startswith(fault)
    assert breaks(template, old, old) == []


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        (CLASS, "def kept(self): ...\n    def _own(self): ...", "def more(self): ..."),
        (
            CLASS,
            "def __init__(s): s.p = 1",
            "@property\n    def p(s): ...\n    @p.setter\n    def p(s, v): ...",
        ),
        (CLASS, "def m(self, x): ...", "@staticmethod\n    def m(x): ..."),
        (CLASS, "def __add__(self, a): ...\n    def __repr__(self): ...", "def __add__(this, b): ..."),
        (CLASS, "def __call__(self, x): ...", "def run(self, x): ...\n    __call__ = run"),
        (BASE, "def extra_repr(self): ...", "pass"),
        (BASE, "def __init__(s): s.w = w", "def __init__(s): s.register_buffer('w', w)"),
        ("class C($): ...", "nn.Module", "nn.Linear"),
        ("class C($): ...", "Exception", "ValueError"),
        (RECORD, "b: int = 1", "b: float = field(default=1.0)\n    c: int = 2\n    D: ClassVar[int]"),
        (RECORD, "b: list = field(default_factory=list)", "b: list = field(default_factory=lambda: [])"),
        (ENUM, "A = 1; B = 2", "A = enum.auto(); B = enum.auto(); C = 3"),
        (DEEP, "import os\nfrom ._c import g\ndef f(): g()", "def f(): ..."),
        (DEEP, "def g(): ...", "from ._c import g\ndef f(): g()"),
        (DEEP, "@triton.jit\ndef kernel(x): ...", "@triton.jit\ndef kernel(x, n): ..."),
        (DEEP, "def (", "def f(): ..."),
        (LAYER, "weight: Tensor", ""),
        (AUTOGRAD, "def forward(ctx, x): ...", "def forward(y): ...\n    def setup_context(c, i, o): ..."),
        (NAME, "f = '1.0'", "f = '1.1'"),
        (NAME, "f = None", "def f(): ..."),
        (
            "def f(x): ...\n$\n--- xpu.py\ndef f(y): ...",
            "",
            "if xpu: from .xpu import f\nelif cpu: from .xpu import f",
        ),
        (DEEP + "\n--- _ops.py\nops = torch.ops._op", "from .._ops import *", ""),
        (NAME, "def f(x): ...", "f = make()"),
        (NAME, "def f(x): ...", "def __getattr__(name): ..."),
        (OPERATOR, "float eps=1e-5", "float eps=0.00001, *, bool fast=False"),
        ("from . import _ops\ndef f(op=_ops.ops.f): ...\n--- _ops.py\nops = torch.ops.$", "_one", "_two"),
    ],
)
def test_a_harmless_change_passes(template, old, new):
    assert breaks(template, old, new) == []


FIELDS = ["int", "int = 1", "int = field(kw_only=True)", "int = field(init=False)", "ClassVar[int] = 1"]


@given(st.lists(st.sampled_from(FIELDS), max_size=4), st.booleans())
def test_a_dataclass_takes_what_python_generates(fields, keyword_only):
    body = "".join(f"\n    {name}: {each}" for name, each in zip("abcd", fields, strict=False))
    source = f"@dataclass(kw_only={keyword_only})\nclass C:\n    pass{body}"
    scope = {"ClassVar": typing.ClassVar, **vars(dataclasses)}
    try:
        exec(source, scope)
    except TypeError:  # A required field follows one with a default.
        return
    real = str(inspect.signature(scope["C"]))[1:].removesuffix(") -> None")
    by_hand = f"class C:\n    def __init__(self, {real}): ..."
    assert set(api_of(variant(source)).symbols["C"].parameters) == set(
        api_of(variant(by_hand)).symbols["C"].parameters
    )


def test_modules_that_all_import_each_other_are_read_once():
    imports = f"from . import {', '.join(f'm{number}' for number in range(12))}"
    template = imports + "".join(f"\n--- m{number}.py\n{imports}\n$" for number in range(12))
    assert breaks(template, "def f(): ...", "") == [f"m{number}.f is gone" for number in range(12)]


def test_a_new_member_must_reach_every_variant():
    published = [variant(DEEP.replace("$", ""), name) for name in ("torch-cpu", "torch-cuda")]
    assert find_stragglers(published, [variant(DEEP.replace("$", "def f(): ...")), published[1]]) == [
        "a.b.f is new, and would be missing from torch-cuda"
    ]


@pytest.mark.parametrize(
    ("needs", "fault"),
    [
        ({"python_depends": ["einops"]}, "it now needs the Python package einops"),
        ({"kernel_depends": [{"repo-id": "org/other", "version": 1}]}, "it now needs the kernel org/other"),
    ],
)
def test_a_new_dependency_is_refused_where_somebody_did_without_it(needs, fault):
    new = variant(name=CUDA, **needs)
    for old in (CUDA, "torch-cuda", "torch-universal", CUDA.replace("cu130", "cu126")):
        assert find_breaks([variant(name=old)], [new]) == [f"{fault} ({CUDA})"]
    assert find_breaks([variant(name="torch-cpu")], [new]) == []
    assert find_breaks([new, variant(name="torch-universal")], [variant(name=CUDA, **needs)]) == []
    assert find_breaks([new], [variant(name=CUDA)]) == []


ONLY_F = "__all__ = ['f']\n"
TRIED = ONLY_F + "try:\n    import fast\n    def f(x=1): ...\nexcept ImportError:\n    $"
CHOSEN = ONLY_F + "if a:\n    def f(x=1): ...\n$"
WRAPPED = ONLY_F + "def _g(y, x=$): ...\n"
CONFIG = ONLY_F + "@dataclass\nclass _C:\n    $\n"
PLAN = ONLY_F + "class _Plan:\n    $\n"
TAKES_A_FUNCTION = ONLY_F + "def _b(x): return -x\n$"
UTILS = ONLY_F + "def f(): ...\n$\n--- utils.py\ndef g(): ..."
OTHER_DEFAULT = "f has the default x="


@pytest.mark.parametrize(
    ("template", "old", "new", "fault"),
    [
        (TRIED, "def f(x=1): ...", "def f(x=2): ...", OTHER_DEFAULT),
        (TRIED + "\n--- slow.py\ndef f(x=2): ...", "def f(x=1): ...", "from .slow import f", OTHER_DEFAULT),
        (CHOSEN, "else:\n    def f(x=1): ...", "else:\n    def f(x=2): ...", OTHER_DEFAULT),
        (CHOSEN, "else:\n    def f(x=2): ...", "", OTHER_DEFAULT),
        (WRAPPED + "def _h(y, x=1): ...\nf = _h if a else _g", "1", "2", OTHER_DEFAULT),
        ("if a:\n    class C: ...\nelse:\n    class C:\n        $", "def m(s): ...", "pass", "C.m is gone"),
        ("try: A = 1\nexcept OSError: A = $\ndef f(x=A): ...", "1", "2", OTHER_DEFAULT),
        (WRAPPED + "f = torch.no_grad()(_g)", "1", "2", OTHER_DEFAULT),
        (WRAPPED + "f = torch.jit.script(_g)", "1", "2", OTHER_DEFAULT),
        (WRAPPED + "def f(*a, **k): return _g(*a, **k)", "1", "2", OTHER_DEFAULT),
        (WRAPPED + "def f(**k): return _g(0, **k)", "1", "2", OTHER_DEFAULT),
        ("def f(x=$): ...\nf = torch.compile(f)", "1", "2", OTHER_DEFAULT),
        (CONFIG + "def f(x=_C()): ...", "eps: float = 1", "eps: float = 2", OTHER_DEFAULT),
        (CONFIG.replace("$", "eps: float") + "def f(x=_C($)): ...", "1", "eps=2", OTHER_DEFAULT),
        (
            CONFIG + "c = _C()\ndef f(x=c.e): ...",
            "def __init__(s): s.e = 1",
            "def __init__(s): s.e = 2",
            OTHER_DEFAULT,
        ),
        (
            PLAN.replace("$", "def __init__(s): e = $; s.e = e") + "def f(x=_Plan().e): ...",
            "1",
            "2",
            OTHER_DEFAULT,
        ),
        ("D = {}\nD['e'] = $\ndef f(x=D['e']): ...", "1", "2", OTHER_DEFAULT + "2, not 1"),
        ("D = {'e': 0}\nD.update(e=$)\ndef f(x=D['e']): ...", "1", "2", OTHER_DEFAULT),
        ("D = {'e': 0}\nfor k in D: D[k] = $\ndef f(x=D['e']): ...", "1", "2", OTHER_DEFAULT),
        (TAKES_A_FUNCTION, "def _a(x): return x\ndef f(x=_a): ...", "def f(x=_b): ...", OTHER_DEFAULT),
        ("def f(n, x=$): return torch.full((n,), x)", "1.0", "1", OTHER_DEFAULT + "1, not 1.0"),
        (NAME, "def f(): ...", "f = torch.finfo(torch.half).eps", "f is now a value"),
        (NAME, "def f(): ...", "f = 2 * torch.cuda.device_count()", "f is now a value"),
        (PLAN + "def f() -> '_Plan | None': ...", "def go(s): ...", "pass", "f().go is gone"),
        (
            PLAN + "def _g(): p = _Plan(); return p\ndef f(): return _g()",
            "def go(s): ...",
            "pass",
            "f().go is",
        ),
        (ONLY_F + "from . import utils\n--- utils.py\n$", "def g(): ...", "", "utils.g is gone"),
        ("P = collections.namedtuple('P', '$')", "a b", "a", "P no longer takes b"),
        ("P = collections.namedtuple('P', ['a', 'x'], defaults=[$])", "1", "2", "P has the default x=2"),
        ("E = enum.Enum('E', '$')", "a b", "a", "E.b is gone"),
        ("E = enum.IntEnum('E', {'a': $})", "1", "2", "E.a has the value 2, not 1"),
        ("n = types.SimpleNamespace($)", "a=1, b=2", "a=1", "n.b is gone"),
        ("def g(): ...\n$", "", "del g", "g is gone"),
        ("from .f import $\n--- f.py\ndef f(): ...\ndef g(): ...", "f", "g", "f is now a module"),
    ],
)
def test_a_break_is_found_behind_what_only_running_would_resolve(template, old, new, fault):
    assert breaks(template, old, new)[0].startswith(fault)
    assert breaks(template, old, old) == breaks(template, new, new) == []


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        (TRIED, "def f(x=2): return 1", "def f(x=2, y=3): return 2"),
        (TRIED, "def f(*a, **k): raise OSError", "f = None"),
        (CHOSEN + "else:\n    def f(x=3): ...", "", "elif b:\n    def f(x=2): ...\n"),
        ("$\ndef f(x=A): ...", "A = 1", "try: A = 1\nexcept OSError: A = 1"),
        ("$\ndef f(x=1): ...", "@overload\ndef f(x: int = ...): ...", ""),
        (ONLY_F + "def $(x=1): ...\ndef f(*a, **k): return $(*a, **k)", "_g", "_h"),
        (WRAPPED + "def f(**k): return _g(0, x=3, **k)", "1", "2"),
        (WRAPPED + "def f(y): return _g(y)", "1", "2"),
        (WRAPPED.replace("$", "1") + "def f(*a, **k): $", "return _g(*a, **k)", "print(_g(*a, **k))"),
        (CONFIG + "def f(x=_C()): ...", "a: int = 1", "a: int = 2 - 1\n    b: int = 2\n    def m(s): ..."),
        (CONFIG + "def f(x=_C().a): ...", "a: int = 1; b: int = 1", "a: int = 1; b: int = 2"),
        (ONLY_F + "class $:\n    a = 1\ndef f(x=$()): ...", "_C", "_D"),
        ("D = {}\nD['e'] = 1\n$\ndef f(x=D['e']): ...", "", "D['other'] = 2"),
        (ONLY_F + "def $(x): return x\ndef f(x=$): ...", "_a", "_b"),
        (ONLY_F + "def _a(x): return $\ndef f(x=_a): ...", "x", "x.clone()"),
        (ONLY_F + "def $(): a = 1; return a\ndef f(x=$()): ...", "_a", "_b"),
        ("def f(y, x=$): return y * x", "1.0", "1"),
        (PLAN.replace("$", "def go(s): ...") + "def f(): return $", "_Plan()", "CACHE.get()"),
        (UTILS, "from . import utils", "from .utils import g"),
        (UTILS, "from .utils import g", ""),
        ("$", "P = namedtuple('P', 'a, b')", "class P(NamedTuple):\n    a: int; b: int; c: int = 0"),
        ("$", "E = enum.Enum('E', 'a b')", "class E(enum.Enum):\n    a = 1; b = 2"),
        ("$", "def g(): ...", "def g(): ...\ndel g\ndef g(): ..."),
        ("$", "size = 1\ndel size", ""),
        ("$\ndef f(): ...", "logger = logging.getLogger(__name__)", ""),
    ],
)
def test_a_harmless_change_behind_what_only_running_would_resolve_passes(template, old, new):
    assert breaks(template, old, new) == []
