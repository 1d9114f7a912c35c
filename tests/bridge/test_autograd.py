"""Autograd functions in C++, and torch's global switches, behave alike with ATen and with the bridge."""

import gc
import warnings
import weakref

import pytest
import torch
from support.bridge_builds import both
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


def leaves(count=2):
    torch.manual_seed(0)
    return [torch.randn(3, dtype=torch.float64, requires_grad=True) for _ in range(count)]


def operators(built):
    return getattr(torch.ops, built.__name__)


def plain(value):
    if isinstance(value, torch.Tensor):
        version = None if value.is_inference() else value._version
        return value.tolist(), value.dtype, value.requires_grad, value._is_view(), version
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def alike(use, *, fails=False):
    """What `use` gives for each build, or the error that it raises, is the same."""
    outcomes = []
    for built in both():
        try:
            outcomes.append((False, plain(use(built))))
        except Exception as error:
            outcomes.append((True, type(error), str(error).partition("\n")[0]))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] == fails, outcomes[0]


@pytest.fixture(params=["pybind11", "operator"])
def way(request):
    return operators if request.param == "operator" else lambda built: built


def test_first_and_second_derivatives(way):
    functions = way(both()[1])
    for function in (
        lambda a, b: functions.cubic(a, 1.5, b),
        lambda a, b: functions.cubic(a * b, 2, None),
        lambda a, b: functions.doubled(a * b),
        lambda a, b: operators(both()[1]).scaled(a * b, factor=3.0),
        lambda a, b: tuple(functions.several(a, b, False)[:2]),
    ):
        assert gradcheck(function, leaves())
        assert gradgradcheck(function, leaves())


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_results_in_each_mode(way, mode):
    def use(built):
        (a, b), functions = leaves(), way(built)
        changed = a * 1
        with mode():
            results = [functions.cubic(a, 2, b), functions.several(a, b, True), functions.doubled(changed)]
        return results, results[-1] is changed, changed, a, b

    alike(use)


def test_a_change_in_place_of_a_view_and_of_a_leaf():
    def of_view(built):
        (a,) = leaves(1)
        base = a * 1
        built.doubled(base[1:])
        return base, grad(base.sum(), a)

    alike(of_view)
    alike(lambda built: built.doubled(*leaves(1)), fails=True)


@pytest.mark.parametrize("materializes", [True, False])
def test_gradients_of_unused_results(materializes):
    def use(built):
        a, b = leaves()
        results = built.several(a, b, materializes)
        return results, grad(results[1].sum(), [a, b], allow_unused=True), built.seen_in_backward()

    alike(use)


def test_only_the_gradients_that_are_asked_for_are_needed():
    def use(built):
        a, b = leaves()
        seen = []
        for first, second, wanted in [(a, b, [a]), (a * 1, b * 1, [b]), (a, b.detach(), [a]), (a, b, [a, b])]:
            grad(built.cubic(first, 2, second).sum(), wanted, create_graph=len(wanted) > 1)
            seen.append(built.seen_in_backward())
        built.cubic(a, 2, b).sum().backward()
        return seen, built.seen_in_backward(), built.faulty(a, 0), built.seen_in_backward()

    alike(use)


@pytest.mark.parametrize("fault", range(6))
def test_a_faulty_backward(fault):
    alike(lambda built: built.faulty(*leaves(1), fault).sum().backward(), fails=fault < 5)


def test_misuse_is_refused():
    def twice(built):
        total = built.cubic(leaves()[0], 2, None).sum()
        total.backward()
        total.backward()

    def stale(built):
        (a,) = leaves(1)
        total = built.cubic(a, 2, None).sum()
        built.increment_version(a)
        total.backward()

    with torch.inference_mode():
        inference = torch.ones(1)
    alike(twice, fails=True)
    alike(stale, fails=True)
    alike(lambda built: built.cubic(leaves()[0], 0, None), fails=True)
    alike(lambda built: built.increment_version(inference), fails=True)
    for built in both():
        with pytest.raises(RuntimeError, match="functorch"):
            torch.func.grad(lambda a, built=built: built.cubic(a, 2, None).sum())(leaves()[0])


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(way, reentrant):
    def use(built):
        a, b = leaves()
        result = checkpoint(lambda a, b: way(built).cubic(a.sin(), 2, b), a, b, use_reentrant=reentrant)
        result.sum().backward()
        return result, a.grad, b.grad

    alike(use)


def on_new_inputs(function):
    a, b = (each.detach().add(1).requires_grad_() for each in leaves())
    result = function(a, b)
    return result.tolist(), grad(result.sum(), [a, b])


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch 2.16 cannot trace")
def test_tracing(way):
    def use(built):
        def function(a, b):
            return way(built).cubic(way(built).several(a, b, True)[0], 2.0, b)

        traced = torch.jit.trace(function, leaves(), check_trace=False)
        assert "PythonOp" not in str(traced.graph)
        return on_new_inputs(traced)

    alike(use)


def test_scripting():
    def use(built):
        source = f"def f(a, b):\n  return torch.ops.{built.__name__}.cubic(a, 2.0, b)\n"
        return on_new_inputs(torch.jit.CompilationUnit(source).f)

    alike(use)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compiling(way):
    def use(built):
        cubic = way(built).cubic
        return on_new_inputs(torch.compile(lambda a, b: cubic(a.sin(), 2.0, b), backend="aot_eager"))

    alike(use)


def test_the_graph_frees_what_it_saved():
    a, b = leaves()
    gc.disable()
    try:
        saved = a * 1
        result = both()[1].several(a, both()[1].cubic(saved, 2, b), True)[1]
        references = [weakref.ref(each) for each in (saved, result, result.grad_fn)]
        del saved, result
        assert [each() for each in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("which", range(9))
def test_each_build_sees_the_switches_that_the_other_sets(which):
    aten, bridged = both()
    before = aten.switches()
    seen = []
    for setter in (aten, bridged):
        for on in (True, False):
            setter.set_switch(which, on)
            assert aten.switches() == bridged.switches()
            seen.append(aten.switches())
    aten.set_switch(which, seen[0] == before)
    assert seen[:2] == seen[2:]
    assert before in seen and seen[0] != seen[1]


def test_the_alert_of_an_operator_that_is_not_deterministic(capfd):
    def warned(built):
        with warnings.catch_warnings(record=True) as caught:
            built.alert()
        text = capfd.readouterr().err + "".join(str(each.message) for each in caught)
        return text[text.index("mine") : text.index("for this operation")]

    alike(lambda built: built.alert())
    try:
        torch.use_deterministic_algorithms(True)
        alike(lambda built: built.alert(), fails=True)
        torch.use_deterministic_algorithms(True, warn_only=True)
        alike(warned)
    finally:
        torch.use_deterministic_algorithms(False)
