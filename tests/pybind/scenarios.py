# ruff: noqa: E501 (A scenario is one line.)
"""Uses the modules that are built from cases/, and prints what came of each use as JSON.

    python scenarios.py FOLDER plain|tensors

It needs only the standard library, so it runs under any Python. With NumPy it tries NumPy's values too.
"""

import importlib
import importlib.util
import json
import re
import sys
import textwrap
import warnings
from pathlib import Path

PRELUDE = """
import collections, copy, decimal, enum, fractions, gc, importlib, inspect, io, pickle, sys, types, weakref
class Index:
    def __index__(self): return 3
class Real:
    def __float__(self): return 2.5
class Whole:
    def __int__(self): return 4
class Complex:
    def __complex__(self): return 1j
class Broken:
    def __bool__(self): raise KeyError("bool")
    def __repr__(self): raise KeyError("repr")
    def __str__(self): return "broken"
class Backwards(list):
    def __iter__(self): return reversed(self)
class Mute(Exception):
    def __str__(self): raise KeyError("str")
Choice = enum.Enum("Choice", "A")
def fail(error): raise error
def events():
    gc.collect()
    return m.take_events()
"""

VALUES = r"""
None; True; False; 0; 1; -1; 255; 256; 2**31; -2**31; 2**63; 2**64 - 1; 2**64; 10**400; 1.0; 0.1; 1e300; 2j
float("nan"); Index(); Real(); Whole(); Complex(); Broken(); decimal.Decimal("1.5"); fractions.Fraction(7, 2); Choice.A
""; "a"; "12"; "\xe9"; "\u20ac"; "a\0b"; "\ud800"; b"a"; b"\xff"; bytearray(b"ab"); int; len; slice(1); range(2)
[]; [1, 2]; (1, 2); [1.5]; [1, "a"]; ["a", b"b"]; [None]; (); {1, 2}; frozenset({1}); collections.UserList([1, 2])
{}; {"a": 1}; {1: 1}; {1: 2}.keys(); {1: 2}.values(); types.MappingProxyType({"a": 1.5}); collections.UserDict(a=1)
(i for i in (1, 2)); (fail(KeyError(1)) for i in "a"); map(int, "12"); iter([1, 2]); zip("a")
Backwards([1, 2]); m.Point(1, 2); m.Opaque(); m.Colour.RED; m.READ
"""
NUMPY_VALUES = """
np.int32(3); np.uint64(2**63); np.float32(1.5); np.float64(2); np.bool_(True); np.str_("a"); np.complex64(1j)
np.array(1); np.array([1, 2]); np.array([0.5]); [np.int64(1), np.float32(2)]
"""
TORCH_VALUES = """
None; 1; 1.5; True; 2j; "cpu"; [1, 2]; (1, True); [2**63]; [1.5]; [Index()]; torch.Size([2, 3]); torch.int8
torch.tensor(2); torch.tensor(2.5); torch.arange(2); torch.nn.Parameter(torch.ones(1)); [torch.tensor(2)]
[torch.ones(2)]; torch.device("cuda", 1); torch.ones(2).to_sparse()
"""

# Each line is statements and then an expression. A line that is indented continues the one before.
SCENARIOS = {
    "arguments": """
        m.unnamed(1, 2, 3)
        m.unnamed(1, 2)
        m.unnamed(1, 2, 3, 4)
        m.unnamed(1, 2, arg2=3)
        m.named(1), m.named(c=1, a=2), m.named(1, 5, c=6), m.named(**{"".join("a"): 1})
        m.named()
        m.named(1, a=1)
        m.named(1, d=Broken())
        m.named(b="x", a=2)
        m.marked(1), m.marked(1, b=5, c=6)
        m.marked(a=1)
        m.marked(1, 2, 3)
        m.rest(1), m.rest(1, 2, 3, b=4, c=5), m.rest(a=1, z=2)
        m.rest(1, a=2)
        m.rest(*range(20), **{"".join(["a", "b"]): 1}), m.Owner().scaled(**{"".join(["fac", "tor"]): 3})
        m.Owner().scaled(*range(20), x=1, y=2)
        m.after_rest(b=1, c=2.0)
        m.after_rest(b=1.0, c=2)
        m.only_named(a=5), m.only_named(2, b=3)
        m.only_named(2, a=3)
        m.defaults(), m.not_none(m.Point(4))
        m.not_none(None)
        m.twice(2), m.twice(2.0), m.twice(Real()), m.twice(2**40)
        m.by_keyword(x=1.0), m.by_keyword("a")
        m.by_keyword(x=1)
    """,
    "functions": """
        m.counter(), m.counter()
        m.guarded(), events()
        m.in_thread(lambda x: x + 1)
        m.apply(None), m.apply(m.adder(2)), m.apply(m.twice), m.is_direct(m.twice), m.is_direct(abs)
        m.apply(lambda x: "a")
        m.apply(lambda x: fail(KeyError("deep")))
        m.filled(m.push), m.filled(n.push), m.filled(lambda items: items.append(3)), m.name_twice(1, b=5)
        m.apply(type("Wrapper", (), {"__func__": m.twice, "__call__": lambda self, x: 100})())
        m.adder(1).__doc__, m.adder(1).__name__, m.adder(1).__module__
        m.named.__name__, m.named.__module__, type(m.named), inspect.isbuiltin(m.named)
        pickle.loads(pickle.dumps(m.named)) is m.named
        m.outer.inner.f(), m.outer.inner.__name__, sys.modules["plain.outer"] is m.outer, m.outer.__file__ == m.__file__
        m.overload_attribute(m)
        m.version
        del sys.modules["plain"]; importlib.import_module("plain") is m, m.named.__doc__
    """,
    "errors": "".join(
        f"m.throw_kind({kind!r})\nm.throw_nested({kind!r})\n"
        for kind in [
            *re.findall(
                r"THROW\((\w+::\w+)\)", Path(__file__).with_name("cases").joinpath("errors.h").read_text()
            ),
            *("Mishap", "std::bad_alloc", "Redirected", "Stranger"),
        ]
    )
    + textwrap.dedent("""\
        m.Mishap.__mro__
        m.unbound_result()
        m.invalid_text()
        [m.catch_error(lambda: fail(error)).splitlines()[:5] for error in (ValueError("why"), m.Mishap(), Mute())]
        m.catch_error(lambda: fail(KeyError("why")))
    """),
    "objects": """
        items, table = [1, "b"], {"key": 5}; m.collections(items, table, "xy"), table
        m.collections([], {"key": 1}, ())
        m.collections([1], {}, ())
        m.attributes(types.SimpleNamespace(value=1))
        m.attributes(types.SimpleNamespace())
        m.arithmetic(1, 2.5), m.arithmetic([1], [2])
        m.arithmetic(1, "a")
        m.forward(lambda *a, **k: (a, k), (2, 3), {"z": 0})
        m.forward(print, (), {"k": 0})
        m.forward_any(dict, None), m.forward_any(dict, types.MappingProxyType({"a": 1})), m.forward_any(dict, {"a": 1})
        m.moved_from([1]), m.moved_from((1,)), m.unfilled()
        m.iterate([1, "a", None]), m.kinds(True), m.kinds(m.Point())
        m.iterate(fail(KeyError(1)) for i in "a")
        m.window(slice(None, None, -3)), m.texts(), m.imported("json")
        m.window(slice(0, 1, 0))
        m.imported("no_such_module")
        m.same.address(m.capsule()), events()
        file = io.StringIO(); m.printed(file); file.getvalue()
        file = io.StringIO(); m.printed_with(file=file, sep=None, end=3); file.getvalue()
        m.printed_with(file=io.StringIO(), flush="a")
        writes = []; m.printed(types.SimpleNamespace(write=writes.append)); writes
    """,
    "classes": """
        m.Point(), m.Point(1, y=2), m.Point("abc"), m.Point.origin(), m.Point().origin()
        m.Point(1.5, z=1)
        m.Point("")
        m.Tagged()
        m.Point.__init__(1)
        p = m.Point(1); p.__init__(2); p.x += 1; p
        m.Point().x = "a"; 0
        m.Point().y = 1; 0
        m.Point().z = 1; 0
        m.Point().z
        m.Point(1, 2) + m.Point(3), 2 * m.Point(1), -m.Point(1), m.Point() == m.Point(), m.Point() == 0
        p = q = m.Point(1); p += p; p is q, q
        m.Point() + 1
        hash(m.Point())
        pickle.loads(pickle.dumps(m.Point(1, 2))), copy.deepcopy(m.Point(3))
        pickle.dumps(m.Tracked(0))
        m.Point.__mro__, type(m.Point), m.Node.Leaf, m.Node.Leaf.__name__, m.Dog.__mro__
        weakref.ref(m.Point())(), hasattr(m.Point(), "__dict__"), m.Point.x.fget.__doc__, m.Owner.id.fset.__doc__
        o = m.Owner(); o.id = 4; o.id, o.scaled(), m.Owner.scaled(o, factor=3), m.Owner.scaled(self=o), type(o.scaled)
        m.Owner.scaled(None)
        m.Owner.alias = m.Owner.scaled; m.Owner().alias(), m.Owner.scaled.__name__, m.Owner.scaled.__module__
        m.Owner.total = 5; o = m.Owner(); o.total += 1; m.Owner.total, o.total, o.kind, m.Owner.kind
        m.Owner.kind = 1; 0
        b = m.Bag(2); b.me = b; r = weakref.ref(b); del b; gc.collect(); r()
        b = m.Bag(2); b.colour = "red"; c = pickle.loads(pickle.dumps(b)); len(c), vars(c)
        type("Sub", (m.Local,), {})
    """,
    "ownership": """
        events(); t = m.Tracked(3); before = events(); del t; before, events()
        m.by_value(m.Tracked(3)).id, events()
        m.by_pointer(4).id, m.by_pointer(0), m.by_unique(5).id, events()
        len(m.in_list()), m.take_over(lambda: m.Tracked(6)), events()
        m.take_over_in_steps(lambda: m.Tracked(6)), events()
        o = m.Owner(); a = o.unique; same = a is o.give_up(); del a, o; same, events()
        o = m.Owner(); o.copied().id = 9; o.moved(); id = o.id; del o; id, events()
        o = m.Owner(); a = o.referred(); a.id = 9; same = a is o.member is o.copied(); del a, o; same, events()
        a = m.Owner().internal(); before = events(); del a; before, events()
        a = m.Owner().unique; before = events(); del a; before, events()
        o = m.Owner(); o.points[0].x = 5; o.points.append(m.Point()); o.member = m.Tracked(7); o.points, o.id
        events(); o = m.Owner(); o.adopt(m.Tracked(3)); o.adopt(m.Tracked(4)); before = events(); del o; before, events()
        n = m.tie(Index(), m.Tracked(3)); before = events(); del n; before, events()
        m.tie(1, 2)
        m.uncopyable()
        events(); m.keep(m.Node()); n = m.keep(None); a = n.owners(); del n; a, events()
        n = m.Node.Leaf(); m.keep(n); same = m.keep(n) is n; del n; same, m.kept_raw().owners(), events()
        n = m.kept_raw(); m.keep(None); before = events(); del n; before, events()
        m.shared_point(m.Point())
        m.make_shared_point()
        many = [m.Dog() for _ in range(500)]; all(m.same_animal(dog) is dog for dog in many)
        m.InPlace(3); events()
        m.InPlace(3, 4); m.InPlace(0.5); events()
        Pooled = getattr(m, "Pooled_v1.5"); Pooled(); Pooled.__name__, Pooled.__qualname__, Pooled.__module__, events()
        m.InPlace(-1)
        m.InPlace("a")
        events()
    """,
    "inheritance": """
        d = m.animal(True); type(d), d.sound(), d.tag, m.same_animal(d) is d, type(m.animal(False))
        S = type("S", (m.Dog,), {"sound": lambda self: "own"}); s = S(); s.extra = 1; m.same_animal(s) is s, m.Animal.sound(s)
        type("S", (m.Dog,), {"__init__": lambda self: None})()
        m.visit(type), m.Animal.sound
        type("S", (m.Tagged,), {})()
        both = lambda self: (m.Point.__init__(self, 1), m.Tracked.__init__(self, 2))[0];
            s = type("S", (m.Point, m.Tracked), {"__init__": both})(); found = s.x, s.id; del s; found, events()
        type("S", (m.Point, m.Tracked), {})()
        S = type("S", (m.Point,), {}); type(copy.copy(S(1))), type(S(1) + S(2))
    """,
    "enums": """
        m.Colour.RED, str(m.Colour.RED), m.Colour.RED.name, m.Colour.RED.value, m.Colour(2), m.Colour(9), m.READ
        m.Colour.__members__, int(m.WRITE), [0, 1, 2][m.WRITE], hash(m.WRITE), hasattr(m, "RED")
        m.Colour.RED == 1, m.Colour.RED != m.READ, m.Colour.RED == m.Colour(1), m.Colour.RED < m.Colour.BLUE
        m.READ == 1, m.READ != None, m.READ == "a", m.READ >= 1.5, m.READ | m.WRITE, 3 & m.READ, m.READ ^ 1, ~m.READ
        m.Colour.RED < 2
        m.Colour.RED | m.Colour.BLUE
        m.Colour(300)
        pickle.loads(pickle.dumps(m.Colour.BLUE)), copy.copy(m.READ)
    """,
    # The last two lines of this topic must stay last, because a translator cannot be taken back.
    "two modules": """
        n.mirror(m.Point(1, 2)), n.mirror(n.Point3()), n.Point3() + m.Point(1)
        type(n.local(m.Local(1))), m.Local.value.fget(n.local(n.Local(1))), n.Local is m.Local
        n.mishap()
        n.underflow()
        n.without_stl([1])
        n.as_int("a")
        n.pass_unbound(print)
        n.bind_again(n)
        n.bad_default(n)
        n.claim_errors(n); type("S", (m.Dog,), {"__init__": lambda self: None})()
        m.Point.__init__(1)
    """,
}
TORCH_SCENARIOS = """
    x = torch.ones(2); getattr(m.same, "at::Tensor")(x) is x, m.Holder(x).tensor is x, m.doubled(x), m.default()
    h = m.Holder(torch.ones(2)); h.tensor += 1; r = weakref.ref(h.tensor); found = h.tensor.tolist(); del h; found, r()
    m.size(torch.ones(2), dimension=1)
    m.size(torch.ones(2), dim=0)
    m.check(False)
"""


def describe(error):
    return [repr(type(error)), str(error), error.__cause__ and describe(error.__cause__)]


def outcome(line, names):
    *statements, expression = line.rsplit("; ", 1)
    names = dict(names)
    try:
        exec("".join(statements), names)
        value = eval(expression, names)
        found = [repr(type(value)), "broken" if type(value).__name__ == "Broken" else repr(value)]
    except Exception as error:
        found = ["raises", *describe(error)]
    names.clear()
    return re.sub(r"0x[0-9a-f]{6,}", "ADDRESS", json.dumps(found))


def run(text, names):
    lines = textwrap.dedent(text).replace("\n    ", " ").strip().splitlines()
    return {f"{number}: {line}": outcome(line, names) for number, line in enumerate(lines)}


def convert(values, names):
    functions = [name for name in vars(names["m"].same) if not name.startswith("_")]
    calls = [
        f"getattr(m.same, {function!r})({value})"
        for function in functions
        for value in re.split(r"; |\n", values.strip())
    ]
    return {call: outcome(call, names) for call in calls}


def docstrings(owner, path):
    found = {path: owner.__doc__}
    for name in vars(owner):
        if name in ("_pybind11_conduit_v1_", "__doc__", "__module__", "__loader__", "__spec__"):
            continue
        member = getattr(owner, name)
        if isinstance(member, (type, type(sys))) and name != "kind":
            found |= docstrings(member, f"{path}.{name}")
        elif callable(member) or isinstance(member, property):
            found[f"{path}.{name}"] = member.__doc__
    return found


def main(folder, module):
    sys.path.insert(0, folder)
    warnings.simplefilter("ignore")
    names = {"m": importlib.import_module(module)}
    exec(PRELUDE, names)
    results = {"docstrings": docstrings(names["m"], module), "imports": {"torch": "torch" in sys.modules}}
    if module == "tensors":
        names["torch"] = sys.modules["torch"]
        results |= {"conversions": convert(TORCH_VALUES, names), "tensors": run(TORCH_SCENARIOS, names)}
    else:
        names["n"] = importlib.import_module("neighbour")
        results["conversions"] = convert(VALUES, names)
        results |= {title: run(text, names) for title, text in SCENARIOS.items()}
        if importlib.util.find_spec("numpy"):
            results["numpy"] = convert(NUMPY_VALUES, names | {"np": importlib.import_module("numpy")})
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
