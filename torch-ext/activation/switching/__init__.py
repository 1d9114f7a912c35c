"""Switches a whole model to the kernels.

`flow` simplifies each method of each module. `regions` fuses runs of its statements, whose calls `operations`
follows down to torch's functions, while `guards` notes what that relies on. `planning` puts the fused code
and its guard before the stock code. `methods` and `instances` give the module the new methods.
"""

from dataclasses import replace

import torch
from torch import nn

from .._plain import COMPILED
from . import conversion
from .instances import uninstall
from .methods import switch
from .names import modules_of, taken_apart
from .report import Finding, Findings, Report, entries_of

__all__ = ["Report", "accelerate", "restore"]


def accelerate(model: nn.Module, *, channels_last: bool = False) -> Report:
    """Switches a model's instance norms, group norms and gated MLPs to the kernels, in place.

    A norm takes in the activation that follows it and the addition before it, wherever nothing else could
    tell. The classes, parameters and hooks are unchanged, and `restore` undoes it. With channels_last, the
    convolutions' inputs and outputs take that layout, which is the faster one on a GPU in 16 bits. Print the
    result to see what was switched, what was left, and why.
    """
    modules, findings = _checked_modules(model), Findings(Finding)
    findings.update((key, Finding(is_taken_apart=True)) for key in taken_apart(model))
    for module in modules.values() if COMPILED else ():
        if not isinstance(module, torch.jit.ScriptModule) and not conversion.is_converted(module):
            switch(module, channels_last, findings)
    entries = [each for name, module in modules.items() for each in entries_of(name, module, findings)]
    if not COMPILED:
        reason = "this variant has no binary, and torch's own operations are faster than its slow path"
        return Report(tuple(replace(entry, reason=reason) for entry in entries), (reason,))
    notes = ("The convolutions are channels-last, and the norms keep that layout.",) if channels_last else ()
    return Report(tuple(entries), notes)


def restore(model: nn.Module) -> None:
    """Undoes `accelerate` and `convert_instance_norm`, in place."""
    for module in _checked_modules(model).values():
        conversion.undo(module)
        uninstall(module)


def _checked_modules(model: object) -> dict[str, nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model must be an nn.Module, not {type(model).__name__}."
            " For a pipeline, pass each of its models, such as pipeline.vae and pipeline.unet."
        )
    return modules_of(model)
