"""Operators that TORCH_LIBRARY registers through the bridge, and functions that pybind11 binds."""

import gc
import itertools
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.bridge_builds import both, module
from support.bridge_outcomes import copied, outcome
from torch._subclasses import FakeTensorMode

pytestmark = pytest.mark.slow

X = torch.arange(6.0).view(2, 3).requires_grad_()
PLAIN = X.detach().t()

CALLS = [
    ("inferred.default", [X], {}),
    ("inferred.other", [X], {}),
    ("declared", [], {"x": X}),
    ("numbers_and_text", [-(2**40), 0.1, True, "a\0é", ""], {}),
    ("optionals", [None, None, None, None, None], {}),
    ("optionals", [X, 0, 0.0, [0, 1], "a"], {}),
    ("lists", [[X, PLAIN], [X], [0], [1.0, 2.5], [None, X], [True]], {}),
    ("nothing", [], {}),
    ("maybe", [True, X], {}),
    ("maybe", [False, X], {}),
    ("sizes", [PLAIN], {}),
    ("refuse", [X], {}),
    ("out_of_range", [X], {}),
    ("singular", [X], {}),
    ("fill", [PLAIN], {}),
    ("with_gaps", [X, 2], {}),
    ("with_scalar", [X, 2], {}),
    ("with_scalar", [PLAIN, 1 - 2j], {}),
    ("with_defaults", [PLAIN, []], {}),
    ("with_defaults", [PLAIN, [1, 2.5], 0.5], {"t": torch.half}),
    ("with_defaults", [PLAIN, []], {"n": None}),
    ("keyed", [PLAIN], {}),
    ("write", [PLAIN, PLAIN + 1], {}),
    ("write_and_return", [PLAIN], {}),
    ("enumerations", [torch.bfloat16, "cpu"], {}),
    ("enumerations", [torch.int8, "meta"], {"other": torch.float8_e4m3fn, "format": torch.channels_last}),
    ("defaults", [X], {}),
    ("defaults", [X, 3], {"text": "b", "dims": [1]}),
    ("by_device", [PLAIN], {}),
    ("by_key", [PLAIN], {}),
    ("by_alias", [X], {}),
    ("catch_all", [X], {}),
    ("old", [X], {}),
    ("older", [], {"x": X}),
]


def operator(built, name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, built.__name__), packet), overload or "default")


@pytest.mark.parametrize(("name", "arguments", "keywords"), CALLS, ids=[call[0] for call in CALLS])
def test_operator(name, arguments, keywords):
    outcomes = []
    for built in both():
        given, named = copied([arguments, keywords])
        try:
            result = operator(built, name)(*given, **named)
        except (RuntimeError, IndexError, ValueError) as error:
            assert name in ("refuse", "out_of_range", "singular") or keywords == {"n": None}
            result = error
        outcomes.append([outcome(result, [given, named]), outcome(given, [])])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("name", sorted({call[0] for call in CALLS}))
def test_schema_and_dispatch_keys(name):
    found = []
    for built in both():
        schema = str(operator(built, name)._schema)
        table = torch._C._dispatch_dump(schema.partition("(")[0])
        found.append((schema.replace(built.__name__, ""), re.findall(r"(?m)^([A-Z]\S+):", table)))
    assert found[0] == found[1]
    assert found[0][1]


def test_a_generator_reaches_the_kernel():
    drawn = [torch.zeros(3), torch.zeros(3)]
    for built, out in zip(both(), drawn, strict=True):
        operator(built, "with_defaults")(out, [], g=torch.Generator().manual_seed(5))
    assert torch.equal(drawn[0], drawn[1])
    assert torch.equal(drawn[1][:2], module("cpu", "bridge").generator(torch.Generator().manual_seed(5)))


def test_each_device_gets_its_own_kernel():
    by_key = operator(module("cpu", "bridge"), "by_key")
    assert [by_key(x) for x in (PLAIN, PLAIN.to("meta"), PLAIN.to_sparse())] == ["CPU", "Meta", "SparseCPU"]


AGREEING = [
    "f(Tensor x, int n) -> Tensor",
    " f (Tensor(a -> *) x,\n SymInt n=1)->(Tensor(a) out)",
    "f(Tensor! x, *, int n) -> Tensor",
]
DISAGREEING = [
    "f(Tensor x) -> Tensor",
    "f(Tensor? x, int n) -> Tensor",
    "f(Tensor(a!)[] x, int n) -> Tensor",
    "f(Tensor x, float n) -> Tensor",
    "f(Tensor x, int[2] n) -> Tensor",
    "f(Tensor x, Scalar n) -> Tensor",
    "f(Tensor x, int n) -> ()",
    "f(Tensor x, int n) -> Tensor[]",
    "f(Tensor x, int n) -> (Tensor, Tensor)",
]
namespaces = (f"conformance_{number}" for number in itertools.count())


@pytest.mark.parametrize("kernel_first", [False, True])
def test_a_kernel_must_agree_with_its_schema(kernel_first):
    for built in both():
        for schema in AGREEING:
            built.register_kernel(next(namespaces), schema, kernel_first)
        for schema in DISAGREEING:
            with pytest.raises(RuntimeError, match="doesn't match the expected function schema"):
                built.register_kernel(next(namespaces), schema, kernel_first)


class Subclass(torch.Tensor):
    pass


@pytest.fixture(params=["aten", "bridge"])
def built(request):
    return module("cpu", request.param)


@pytest.mark.parametrize(
    "mode", [torch.enable_grad, torch.inference_mode, lambda: torch.device("meta"), FakeTensorMode]
)
def test_a_tensor_comes_back_as_the_same_object(built, mode):
    tensors = [X, X * 2, PLAIN, torch.nn.Parameter(PLAIN), PLAIN.to("meta"), PLAIN.to_sparse()]
    tensors += [PLAIN.as_subclass(Subclass), (PLAIN * 1j).conj()]
    with mode():
        for tensor in tensors:
            assert built.same(x=tensor) is tensor
            assert built.requires_grad(tensor) is tensor.requires_grad


def test_tensors_in_containers(built):
    assert built.undefined() is None
    assert built.optional() is None
    assert built.optional(X) is X
    groups, scaled = built.nested({"a": [X, PLAIN], "b": []}, (X, 3))
    assert groups["a"][1] is PLAIN
    assert groups["b"] == []
    assert torch.equal(torch.autograd.grad(scaled.sum(), X)[0], torch.full((2, 3), 3.0))


def test_other_objects_are_no_tensors(built):
    assert (built.overloaded(X), built.overloaded(4)) == (6, -4)
    for other in (None, 1.5, [1], PLAIN.numpy()):
        with pytest.raises(TypeError, match=r"x: torch\.Tensor"):
            built.same(other)


def test_torchs_other_types(built):
    assert built.sizes(X.shape) == built.sizes([2, 3]) == (2, 3)
    assert built.device(torch.device("cuda:1")) == torch.device("cuda:1")
    for dtype in (torch.uint8, torch.int64, torch.bfloat16, torch.complex64, torch.float8_e5m2, torch.bool):
        assert built.dtype(dtype) == (dtype, module("cpu", "aten").dtype(dtype)[1])
    for function in (built.sizes, built.device, built.dtype):
        with pytest.raises(TypeError):
            function("cpu")


def test_values_come_back(built):
    if built is module("cpu", "aten") and torch.__version__ < "2.13":
        pytest.skip("older releases do not convert a layout")
    found = built.values(torch.channels_last, torch.sparse_csr, 1j)
    assert repr(found) == repr((torch.channels_last, torch.sparse_csr, 1j, 2, 2.5, True, 1j))


def test_an_index_error_ends_an_iteration(built):
    assert list(built.Row()) == [0, 1, 2]


def test_a_class_is_not_shared_with_a_module_for_aten():
    aten, bridged = both()
    assert bridged.open(bridged.Shared(X)) is X
    for maker, taker in ((aten, bridged), (bridged, aten)):
        with pytest.raises(TypeError):
            taker.open(maker.Shared(X))


class Intercepting(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        raise AssertionError(function)


class InterceptingMode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        raise AssertionError(function)


def test_torch_function_sees_no_call_from_cpp(built):
    plain = torch.ones(2)
    subclass, sparse = plain.as_subclass(Intercepting), plain.to_sparse()
    built.double_in_place(subclass)
    with InterceptingMode():
        built.double_in_place(plain)
        assert built.same(sparse) is sparse
    assert plain.tolist() == [16, 16]


def test_a_tensor_without_memory_comes_back(built):
    freed = torch.ones(2)
    freed.untyped_storage().resize_(0)
    assert built.same(freed) is freed


def test_a_class_holds_tensors_and_lets_them_go(built):
    first, second = torch.ones(2), torch.zeros(2)
    holder = built.Holder()
    assert holder.tensor is None
    holder.tensor = first
    assert holder.swap(second) is first
    assert holder.history[0] is first

    alive = weakref.ref(first.untyped_storage())
    del first
    assert alive()
    del holder
    gc.collect()
    assert alive() is None


def test_threads_get_their_own_tensors(built):
    inputs = [torch.full((3,), number / 100) for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(built.without_gil, inputs))
    assert torch.equal(torch.stack(results), torch.stack([each.exp() for each in inputs]))


def test_logging(capfd):
    printed = []
    for built in both():
        for level in (1, 0, -1):
            built.log(level)
        printed.append(re.findall(r"<[a-z][^>]*>", capfd.readouterr().err))
    assert printed[0] == printed[1]
    assert printed[1].count("<once>") == printed[1].count("<verbose>") == 1


def test_a_failed_comparison_raises():
    with pytest.raises(RuntimeError, match=re.escape("Check failed: value == 2 (3 vs. 2). more")):
        module("cpu", "bridge").compare(3)
