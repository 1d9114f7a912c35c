"""Each generated function calls the overload that it is named for, with its arguments in their places."""

import pytest
import torch
from support.bridge_builds import module
from support.bridge_calls import all_calls, sample
from support.bridge_outcomes import leaks
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


class Recorder(TorchDispatchMode):
    """Runs no operator. In inference mode it sees even those that are made of others."""

    def __init__(self, result):
        super().__init__()
        self.result, self.seen = result, []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append((operator, identities([args, kwargs])))
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


def identities(values):
    def identity(value):
        if isinstance(value, torch.Generator):
            return value.initial_seed()
        return id(value) if isinstance(value, torch.Tensor) else value

    return tree_map(identity, values)


def known_calls():
    """With the operator in Python, arguments by name, and a result. Another release may lack an operator."""
    for number, call in enumerate(all_calls()):
        ours = call.operator
        theirs = getattr(getattr(torch.ops.aten, ours.name, None), ours.overload or "default", None)
        if theirs is None or (ours.name[0] == "_" and len(theirs._schema.arguments) != len(ours.in_schema)):
            assert not torch.__version__.startswith("2.13"), ours
            continue
        values = {each.name: sample(each.type, place) for place, each in enumerate(call.parameters)}
        results = [sample(kind, place) for place, kind in enumerate(ours.results) if "&" not in kind]
        if "&" in ours.returns:
            results = [values[each.name] for each in ours.outputs] or [values["self"]]
        yield number, call, theirs, values, tuple(results) if len(results) > 1 else next(iter(results), None)


def call_in_python(call, theirs, values):
    named = {**values, **values.get("options", {})}
    positional = [named[each.name] for each in call.operator.in_schema if not each.is_keyword]
    return theirs(
        *positional, **{each.name: named[each.name] for each in call.operator.in_schema if each.is_keyword}
    )


@pytest.mark.parametrize("grad_mode", [False, True], ids=["through the C ABI", "through Python"])
def test_overload_arguments_and_result(grad_mode):
    bridged, wrong, count = module("operators", "bridge"), [], 0
    with torch.inference_mode():
        for number, call, theirs, values, result in known_calls():
            count += 1
            with Recorder(result) as expected:
                call_in_python(call, theirs, values)
            with Recorder(result) as actual, torch.set_grad_enabled(grad_mode):
                returned = bridged.call(number, list(values.values()))
            if (
                actual.seen != expected.seen
                or len(actual.seen) != 1
                or identities(returned) != identities(result)
            ):
                wrong.append(f"{call}: {actual.seen} gave {returned}, and not {expected.seen}")
    assert not wrong, "\n".join(wrong)
    assert count > 3000


def test_pythons_exception_passes_through():
    bridged, error = module("operators", "bridge"), LookupError("from a mode")
    with torch.inference_mode():
        # Torch is slow to fail, so a sample has to do.
        for number, _, _, values, _ in list(known_calls())[::23]:
            with Recorder(error), pytest.raises(LookupError) as raised:
                bridged.call(number, list(values.values()))
            assert raised.value is error


@pytest.mark.parametrize("grad_mode", [False, True], ids=["through the C ABI", "through Python"])
def test_no_call_leaks(grad_mode):
    bridged, recorder = module("operators", "bridge"), Recorder(None)

    def call_each():
        for number, _, _, values, recorder.result in known_calls():
            with recorder:
                bridged.call(number, list(values.values()))
        recorder.seen.clear()

    with torch.inference_mode(), torch.set_grad_enabled(grad_mode):
        assert not leaks(call_each, rounds=2, allowed=2000)
