"""What a call did, as plain values that are equal exactly if two calls behaved alike."""

import ctypes
import gc

import torch
from torch.utils._pytree import tree_leaves, tree_map

# Before 2.13, the C ABI does not tell why one of its functions failed. Operators are not among those.
REASON_WITHHELD = "torch gives no reason"


class Failure(str):
    def __eq__(self, other):
        return isinstance(other, Failure) and (REASON_WITHHELD in self + other or str(self) == str(other))

    def __ne__(self, other):
        return not self == other

    __hash__ = None


class Values:
    """Equal bit for bit, but for the kind of NaN."""

    def __init__(self, tensor):
        self.tensor = tensor.detach().resolve_conj().resolve_neg().to("cpu", copy=True)

    def __eq__(self, other):
        ours, theirs = self.tensor, other.tensor
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return False
        if ours.is_complex() and ours.itemsize == 4:
            ours, theirs = torch.view_as_real(ours), torch.view_as_real(theirs)
        if torch.equal(ours, theirs) or not (ours.is_floating_point() or ours.is_complex()):
            return torch.equal(ours, theirs)
        wide = torch.complex128 if ours.is_complex() else torch.float64
        return torch.allclose(ours.to(wide), theirs.to(wide), rtol=0, atol=0, equal_nan=True)

    def __repr__(self):
        return f"{self.tensor.flatten().tolist()[:12]}"


def copied(inputs, device=None):
    """Equal inputs in memory of their own, with the same strides."""

    def copy(value):
        if not isinstance(value, torch.Tensor):
            return value
        value = value.to(device)
        fresh = value.new_empty(0).set_(
            value.untyped_storage().clone(), value.storage_offset(), value.shape, value.stride()
        )
        return fresh.requires_grad_(value.requires_grad)

    return tree_map(copy, inputs)


def outcome(result, inputs):
    """`result` is what a call returned or raised, and `inputs` what it was given."""
    if isinstance(result, Exception):
        return Failure(f"{type(result).__name__}: {result}")
    tensors = [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
    return tree_map(lambda leaf: facts(leaf, tensors) if isinstance(leaf, torch.Tensor) else leaf, result)


def facts(tensor, inputs):
    found = {"dtype": tensor.dtype, "device": tensor.device, "shape": tuple(tensor.shape)}
    # The stride of a dimension with one element is never used.
    found["strides"] = [
        stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1
    ]
    found |= {"offset": tensor.storage_offset(), "requires_grad": tensor.requires_grad}
    found["is"] = [tensor is each for each in inputs]
    found["aliases"] = [torch._C._is_alias_of(tensor, each) for each in inputs]
    if not tensor.is_meta:
        found["values"] = Values(tensor)
    if tensor.grad_fn and not tensor.is_meta:
        found["gradients"] = gradients(tensor, [each for each in inputs if each.requires_grad])
    return found


def gradients(tensor, inputs):
    weights = torch.arange(1, tensor.numel() + 1, device=tensor.device).view(tensor.shape).to(tensor.dtype)
    try:
        found = torch.autograd.grad(tensor, inputs, weights, retain_graph=True, allow_unused=True)
    except RuntimeError:
        return "none can be computed"
    return [each if each is None else Values(each) for each in found]


def differences(name, modules, inputs):
    runs = []
    for module in modules:
        given = copied(inputs)
        shown = [*module.run(name, *given), ("the inputs afterwards", given)]
        runs.append([(source, outcome(value, given)) for source, value in shown])
    assert len(runs[0]) > 1
    for (source, expected), (_, actual) in zip(*runs, strict=True):
        if expected != actual:
            kinds = [(each.dtype, tuple(each.shape)) for each in inputs]
            yield f"{source} of {kinds}:\n    ATen:   {expected}\n    bridge: {actual}"


class MallocInfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]


mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = MallocInfo


def leaks(action, rounds=100, allowed=16):
    """A leak takes at least 32 bytes a round. A cache that fills up stops doing so."""
    gc.freeze()  # Or each collection would visit all of torch.
    try:
        for _ in range(25):
            before = mallinfo2().in_use
            for _ in range(rounds):
                action()
            if mallinfo2().in_use - before < rounds * allowed:
                return False
            gc.collect()
        return True
    finally:
        gc.unfreeze()
