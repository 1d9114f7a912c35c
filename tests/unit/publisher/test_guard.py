import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.publisher.guard import api_of, find_breaks, find_stragglers
from hubkernels.release.folder import PublishedFolder


def variant(source="", name="torch-cpu", architectures=(), layers=""):
    metadata = json.dumps({"backend": {"archs": list(architectures)}})
    texts = {"__init__.py": f"from . import layers\n{source}", "layers.py": layers, "metadata.json": metadata}
    files = {f"build/{name}/{path}": text.encode() for path, text in texts.items()}
    return PublishedFolder(name, dict.fromkeys(files, 0), files.get)


def function(parameters, name="torch-cpu"):
    return variant(f"def f({parameters}): ...", name)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("x", "x: int", None),
        ("x", "x, y=1, *, z=2", None),
        ("x, /", "renamed, /", None),
        ("x, *, y", "x, y", None),
        ("x=1", "x=1.0", None),
        ("*args, **kwargs", "*rest, **options", None),
        ("x", "y", "f no longer takes x"),
        ("x, y", "y, x", "f takes x in another place"),
        ("x, y", "x, *, y", "f takes y in another place"),
        ("x", "x, /", "f no longer takes x by name"),
        ("x=1", "x", "f now requires x"),
        ("x", "x, *, y", "f now requires y"),
        ("eps=1e-5", "eps=1e-6", "f has the default eps=1e-06, not 1e-05"),
        ("**options", "", "f no longer takes **"),
        ("*rest", "x=1, *rest", "f takes x where its further arguments were"),
    ],
)
def test_signatures(old, new, fault):
    assert find_breaks([function(old)], [function(new)])[:1] == ([f"{fault} (torch-cpu)"] if fault else [])


@st.composite
def signatures(draw):
    names = draw(st.lists(st.sampled_from("abc"), unique=True))
    parts = [name + draw(st.sampled_from(["", "=0"])) for name in names]
    for mark in draw(st.sets(st.sampled_from(["/", "*", "*rest"]))):
        parts.insert(draw(st.integers(0, len(parts))), mark)
    text = ", ".join(parts + draw(st.sampled_from([[], ["**options"]])))
    with contextlib.suppress(SyntaxError):
        compile(f"lambda {text}: 0", "", "eval")
        return text
    return ""


@given(signatures(), signatures())
def test_when_the_guard_is_silent_python_accepts_every_old_call(old, new):
    if find_breaks([function(old)], [function(new)]):
        return
    before, after = eval(f"lambda {old}: 0"), eval(f"lambda {new}: 0")
    named = [each.name for each in api_of(function(old)).symbols["f"].parameters if each.by_name]
    for count, size in itertools.product(range(5), range(len(named) + 1)):
        for keywords in itertools.combinations(named, size):
            try:
                before(*range(count), **dict.fromkeys(keywords))
            except TypeError:
                continue
            assert after(*range(count), **dict.fromkeys(keywords)) == 0


def test_a_default_is_followed_to_its_constant():
    old, renamed = variant("A = 1\ndef f(x=A): ..."), variant("A = B = 1\ndef f(x=B): ...")
    assert not find_breaks([old], [renamed])
    assert "x=2, not 1" in find_breaks([old], [variant("A = 2\ndef f(x=A): ...")])[0]


def test_layers_keep_their_name_forward_and_abilities():
    layer = "class L:\n    {}\n    def forward(self, {}): ..."
    old = variant(layers=layer.format("can_torch_compile = True", "x"))
    assert find_breaks([old], [variant()]) == ["layers.L is gone (torch-cpu)"]
    assert find_breaks([old], [variant(layers=layer.format("has_backward = False", "x, y"))]) == [
        "layers.L.can_torch_compile is no longer true (torch-cpu)",
        "layers.L.has_backward is no longer true (torch-cpu)",
        "layers.L now requires y (torch-cpu)",
    ]


def test_a_variant_with_a_new_name_keeps_the_versions_api():
    assert find_breaks([function("x")], [variant(name="torch-cuda")]) == ["f is gone (torch-cuda)"]


def test_an_addition_must_reach_every_variant():
    published = [function("x"), function("x", "torch-cuda")]
    assert not find_stragglers(published, [function("x, y=1"), function("x, y=1", "torch-cuda")])
    assert find_stragglers(published, [function("x, y=1"), published[1]]) == [
        "the parameter y of f is new, and would be missing from torch-cuda"
    ]


def test_what_a_backend_always_lacked_is_no_addition():
    published = [variant("def f(): ...\ndef g(): ..."), variant("def f(): ...", "torch-metal")]
    published.append(variant("def f(): ...\ndef g(): ...", "torch-cuda"))
    new = variant("def f(): ...\ndef g(x=1): ...")
    assert find_stragglers(published, [new, *published[1:]]) == [
        "the parameter x of g is new, and would be missing from torch-cuda"
    ]


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("8.0 8.6", "8.0", None),
        ("8.0 9.0", "7.5+PTX", None),
        ("9.0", "9.0a", None),
        ("8.0 8.7 11.0 12.0 12.1+PTX", "8.0 12.0+PTX", None),  # The others exist only on Arm boards.
        ("10.0", "10.0a", "10.3"),
        ("8.0", "8.6", "8.0"),
        ("12.0+PTX", "12.0", "later generations"),
        ("gfx90a gfx942", "gfx942", "gfx90a"),
        ("", "9.0", None),
    ],
)
def test_lost_gpus(old, new, lost):
    name = "torch213-cxx11-cu130-x86_64-linux"
    faults = find_breaks([variant("", name, old.split())], [variant("", name, new.split())])
    assert faults == ([f"it no longer runs on GPUs of {lost} ({name})"] if lost else [])


def test_a_gpu_that_the_variants_cuda_has_dropped_was_never_promised():
    def breaks(name):
        return find_breaks([variant("", name, ["7.0", "7.5"])], [variant("", name, ["7.5"])])

    assert breaks("torch-stable-abi210-cu128-x86_64-linux")
    assert not breaks("torch-stable-abi210-cu130-x86_64-linux")


def test_a_variant_for_an_older_cuda_takes_no_users_from_its_sibling():
    old = variant("", "torch210-cxx11-cu128-x86_64-linux", ["9.0", "12.0"])
    cu126 = variant("", "torch-stable-abi210-cu126-x86_64-linux", ["9.0"])
    cu128 = variant("", "torch-stable-abi210-cu128-x86_64-linux", ["9.0", "12.0"])
    assert find_breaks([old], [cu126]) and not find_breaks([old], [cu126, cu128])


def test_an_arm_variant_must_keep_the_gpus_of_arm_boards():
    name = "torch213-cxx11-cu130-aarch64-linux"
    [fault] = find_breaks([variant("", name, ["8.7", "9.0"])], [variant("", name, ["9.0"])])
    assert "GPUs of 8.7" in fault


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ("torch210-cxx11-cu128", "torch210-cxx11-cu126", True),
        ("torch210-cxx11-cu126", "torch210-cxx11-cu128", False),
        ("torch210-cxx11-cu130", "torch210-cxx11-cu128", False),
        ("torch211-cxx11-cu128", "torch210-cxx11-cu128", False),
        ("torch-stable-abi210-cu126", "torch211-cxx11-cu128", True),
        ("torch-stable-abi210-cu128", "torch29-cxx11-cu128", False),
        ("torch211-cxx11-cu128", "torch-stable-abi210-cu128", False),
    ],
)
def test_a_new_variant_that_clients_prefer_must_serve_the_old_ones_gpus(new, old, expected):
    new, old = f"{new}-x86_64-linux", f"{old}-x86_64-linux"
    assert bool(find_breaks([variant("", old, ["8.0", "9.0"])], [variant("", new, ["9.0"])])) == expected
