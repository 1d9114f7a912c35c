"""Rewrites one method. `h = self.norm(x); y = self.act(h)` becomes, in short:

    if can_fuse() and <self.norm is a GroupNorm with no hooks, self.act is a SiLU, torch is not patched, ...>:
        y = group_norm(x, ..., "silu")
    else:
        h = self.norm(x)
        y = self.act(h)

A call of torch's norm that stays outside any such region still goes to the kernel, through `lone_norm`.
"""

from __future__ import annotations

import ast
import copy
from contextlib import suppress
from typing import Any

import torch.nn.functional as F

from . import runtime
from .flow import SCOPES, Flow, blocks_of, reads
from .guards import Opaque
from .instances import inherited
from .regions import CROSSES, Region
from .report import Findings
from .source import parsed

# torch's context managers that let every error through.
_CONTEXTS = ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode", "autocast")


class Planner:
    def __init__(self, flow: Flow, keeps_layout: bool, findings: Findings) -> None:
        self._flow, self._keeps_layout, self._findings = flow, keeps_layout, findings
        self._scratch = Region(flow, 0, keeps_layout)
        self._is_changed = False

    def rewritten(self, visit: Any) -> ast.FunctionDef | None:
        """None if there is nothing to gain. `visit(function)` tells if a base's method is rewritten."""
        definition, names = copy.copy(self._flow.definition), self._flow.names
        nodes: list[Any] = list(ast.walk(definition))
        definition.body = self._block(definition.body, is_greedy=True)
        for node in nodes:
            callees = names.values(node.func) if isinstance(node, ast.Call) and node.args else []
            for name in [name for name in runtime.NORMS if callees and callees[0] is getattr(F, name)]:
                if len(callees) == 1 and runtime.is_torchs(callees[0], name):
                    self._findings[id(self._flow.module)].runs_kernel = True
                    fused = ast.Tuple([*map(ast.Constant, (self._keeps_layout, None, 0.0, None))], ast.Load())
                    node.args = [ast.Constant(name), fused, node.func, *node.args]
                    node.func = self._name(runtime.lone_norm)
            if (method := names.inherited(node)) and visit(method):
                node.value = ast.Call(self._name(inherited), [node.value, ast.Constant(node.attr)], [])
        return ast.fix_missing_locations(definition) if self._is_changed else None

    def _name(self, function: Any) -> ast.Name:
        self._is_changed = True
        return ast.Name(self._scratch.name(function), ast.Load())

    def _block(self, todo: list[Any], obstacle: str | None = None, is_greedy: bool = False) -> list[Any]:
        planned = []
        while todo:
            greedy = self._regions(todo, None, True) if is_greedy and not obstacle else []
            regions = greedy or self._regions(todo, obstacle, False)
            left = min((sum(each in todo for each in rest) for _, rest in regions), default=len(todo) - 1)
            span, todo = todo[: len(todo) - left], todo[len(todo) - left :]
            if not regions or (len(span) == 1 and isinstance(span[0], ast.If)):
                planned.append(self._statement(span[0], obstacle, is_greedy))
                continue
            # Where the guard fails, the first call runs as it is, and the others may still be fused.
            has_call = [any(isinstance(node, ast.Call) for node in ast.walk(each)) for each in span]
            count = 0 if greedy else has_call.index(True) + 1
            otherwise = [*map(self._statement, span[:count]), *self._block(span[count:])]
            for region, rest in regions:
                test = " and ".join([*region.first, region.call(runtime.can_fuse), *region.conditions])
                (choice,) = parsed("\n    ".join([f"if {test}:", *region.lines]), span[0].lineno)
                choice.body += self._block([each for each in rest if each not in todo])
                choice.orelse, otherwise, self._is_changed = otherwise, [choice], True
            planned += otherwise
        return planned

    def _regions(self, todo: list[Any], obstacle: str | None, is_greedy: bool) -> list[tuple[Region, Any]]:
        """Those that start at the first statement and fuse something. In a loop, the turns may differ."""
        found, turn, turns = {}, 0, 1
        while turn < turns:
            ways = list(Region(self._flow, turn, self._keeps_layout, is_greedy).extend(todo))
            for region, rest in ways:
                if len(ways) > 1 and region.pending and not any(reads(each, region.holder) for each in rest):
                    is_used = self._flow.is_read_after(todo[-1], region.holder)
                    obstacle = obstacle if is_used else "its output is not used on every path"
            for region, rest in ways:
                region.finish()
                for module, what, activation, reason in () if is_greedy else region.notes:
                    hindrance = (obstacle or region.obstacle) if activation or what == "bias" else None
                    self._findings[id(module)].note(what, activation, reason or hindrance)
                is_useful = "norm" in region.gains and not region.obstacle if is_greedy else region.gains
                if is_useful and not obstacle:
                    found[region.conditions, region.lines] = region, rest
                turns = max(turns, region.turns)
            turn += 1
        return list(found.values())

    def _statement(self, statement: Any, obstacle: str | None = None, is_greedy: bool = False) -> Any:
        """Plans its blocks, but for a branch that the module's settings rule out."""
        blocks = {} if isinstance(statement, SCOPES) else blocks_of(statement)
        if isinstance(statement, ast.If):
            with suppress(Opaque):
                outcome = copy.copy(self._scratch).outcome(statement.test)[1]
                blocks.pop({True: "orelse", False: "body", None: ""}[outcome], None)
        # After an error there the method could go on, with variables that fused code never assigns.
        if hasattr(statement, "handlers") or not all(map(self._is_torchs, getattr(statement, "items", []))):
            obstacle = CROSSES
        planned = copy.copy(statement) if blocks else statement
        for name, block in blocks.items():
            setattr(planned, name, self._block(block, obstacle, is_greedy))
        return planned

    def _is_torchs(self, item: ast.withitem) -> bool:
        kind = [*self._flow.names.values(getattr(item.context_expr, "func", item.context_expr)), None][0]
        return type(kind) is type and kind.__module__.startswith("torch.") and kind.__name__ in _CONTEXTS
