"""Turns a run of statements into fused code, and the guard under which both compute the same.

A norm, a convolution or a gate's activation stays pending until a later statement absorbs it. It waits only
across statements that the guard proves to be torch's own and to change nothing. Any other ends the region.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from .._activation_plain import FORMULAS, HALVED
from .._norm_plain import ACTIVATIONS
from .._tensors import is_inert
from . import runtime
from .flow import Flow, reads
from .guards import READ_ONLY, SCALARS, Guard, Opaque, Value
from .names import UNKNOWN, modules_of
from .operations import Step, arguments_of, require_torchs, steps_of
from .runtime import NORMS

CROSSES = "its output crosses a loop, a `with`, a `try` or a closure"
_OTHER_CODE = "other code runs before the next step, and could change its input"
_NOT_AFTER_NORMS = (*FORMULAS, "prelu")  # Activations that the report names if a norm cannot take them.
_READS_NO_DATA = re.compile(r"(not )?[\w.]+(\.training| is (not )?None|\.(dim\(\)|ndim) \S+ \d)")
_ON_HALVES = {key: name for name, key in HALVED.items()}
_HALVES = re.compile(r"\(?(\w+), (\w+)\)? = (\w+)\.chunk\(2, (?:dim=)?-1\)")
# Cuts along the last dimension, and products of matrices.
_ROWS = re.compile(r".*(chunk|split)\(.*-1\)|.*\[\.\.\., [^,]*:[^,]*\]|.* @ .*|[\w.]*(linear|mm|matmul)\(.*")


@dataclass(frozen=True)
class Pending:
    step: Step
    input: str  # For a convolution, the first arguments of `split_sum`.
    stock: str  # The code that computes it as the stock model does.
    addends: tuple[Any, ...] = ()  # For a convolution, the other arguments of `split_sum`.


class Region(Guard):
    """A greedy one goes on after a norm for as long as it can, so that one guard serves a whole block."""

    lines: tuple[str, ...] = ()
    # For the report: a module, "norm", "bias" or "gate", the activation, and why that is not fused.
    notes: tuple[tuple[Any, str, Any, Any], ...] = ()
    gains: tuple[str, ...] = ()
    pending: Any = None
    holder = ""  # The variable whose value is pending.
    first: tuple[str, ...] = ()  # A quick test that comes before all others.
    turns = 1
    _assigned: dict[str, Value] = {}
    _halves: tuple[str, ...] = ()  # The variables of a pending `first, second = whole.chunk(2, dim=-1)`.
    _releases: tuple[str, ...] = ()
    _last: Any = None  # The last statement that computed something.
    _may_have_written = False  # Then the guard, which runs first, cannot test the data for a later `if`.
    _ifs, _forks, _ending = 0, 0, CROSSES

    def __init__(self, flow: Flow, turn: int, keeps_layout: bool, is_greedy: bool = False) -> None:
        super().__init__(flow.constants, flow.parameters, turn)
        self._flow, self._keeps_layout, self.is_greedy = flow, keeps_layout, is_greedy

    def extend(self, todo: list[Any], settled: Any = None) -> Iterator[tuple[Region, list[Any]]]:
        """For each way through the `if`s, the region and the statements that it leaves."""
        region = self
        while todo and (region.pending or not region._last or (self.is_greedy and "norm" in region.gains)):
            settled = settled if region.pending else (region, todo)
            longer = copy.copy(region)
            try:
                ways = longer._branches(todo[0]) if isinstance(todo[0], ast.If) else longer._assign(todo[0])
            except (Opaque, RecursionError) as error:
                region._ending, region.turns = str(error) or _OTHER_CODE, longer.turns
                break
            for way, branch in ways or []:
                yield from way.extend([*branch, *todo[1:]], settled)
            if ways:
                return
            region, todo = longer, todo[1:]
        # What a greedy one cannot finish is left to a region of its own.
        yield settled if self.is_greedy and region.pending else (region, todo)

    def finish(self) -> None:
        if self.pending:
            kind, reason = self.pending.step.kind, self._ending if self._is_absorbed_later() else None
            self.notes += ((self._flow.module, "gate", kind, reason),) if kind in FORMULAS and reason else ()
            self._store(self._last, self.holder, self._computed(None, reason))
        self.lines += self._releases

    def require(self, condition: str) -> None:
        """The guard runs first, so it cannot ask for what the region computes."""
        if any(each.is_inert and _mentions(condition, name) for name, each in self._assigned.items()):
            raise Opaque
        super().require(condition)

    def variable(self, name: str) -> Value:
        if name == self.holder or name in self._halves[:2]:
            raise Opaque
        values = self._flow.names.values(ast.Name(name)) or [UNKNOWN]
        self.turns, now = max(self.turns, len(values)), values[self.turn % len(values)]
        is_data = now is UNKNOWN or is_inert(now)
        return self._assigned.get(name) or (Value(name) if is_data else self.bind(name, now))

    def outcome(self, test: ast.expr) -> tuple[str, bool | None]:
        """The code of a test, and its result if that depends only on the module's settings."""
        value = self.evaluate(test, self.variable)
        is_known = value.now is not UNKNOWN and "training" not in ast.unparse(test)
        return self.operand(value), (type(value.now) not in SCALARS or bool(value.now)) if is_known else None

    def _branches(self, choice: ast.If) -> list[tuple[Region, list[Any]]]:
        name = ast.unparse(choice.test).removesuffix(" is not None")
        if isinstance(choice.test, ast.Compare) and self._assigned.get(name) == Value(name, is_inert=True):
            return [(self, choice.body)]
        code, outcome = self.outcome(choice.test)
        self._ifs, self._forks = self._ifs + 1, self._forks + (outcome is None)
        is_stale = self._may_have_written and not _READS_NO_DATA.fullmatch(ast.unparse(choice.test))
        if self._forks > 3 or (outcome is None and (self.is_greedy or is_stale)):
            raise Opaque
        ways = [(copy.copy(self), each) for each in (True, False) if outcome in (None, each)]
        for region, each in ways:
            region.require(code if each else f"not {code}")
        return [(region, choice.body if each else choice.orelse) for region, each in ways]

    def _assign(self, statement: Any) -> Any:
        text, node = ast.unparse(statement), getattr(statement, "value", None)
        halves = None if self._last or self._halves else _HALVES.fullmatch(text)
        target = text.partition(" = ")[0]
        is_use = self.holder and reads(statement, self.holder)
        is_needed = self.pending and target.isidentifier() and _mentions(self.pending.stock, target)
        if re.fullmatch(r"(_t\d+_ = )+None", text):
            self._releases += (text,)
        elif halves:
            require_torchs(self, "Tensor.chunk")
            self._halves = (halves[1], halves[2], self._gate_input(self.variable(halves[3]), True))
        elif is_use and self._flow.is_read_after(statement, self.holder):
            raise Opaque("its own output is used elsewhere too")
        elif not isinstance(statement, ast.Assign) or len(statement.targets) > 1 or not target.isidentifier():
            raise Opaque
        elif target in self._flow.captured:
            raise Opaque(CROSSES)
        elif is_use:
            (self._combine if isinstance(node, ast.BinOp) else self._absorb)(statement, target)
        elif target in (self.holder, *self._halves) or is_needed:
            raise Opaque
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) not in READ_ONLY:
            self._call(statement, target)
        elif isinstance(node, (ast.Call, ast.BinOp, ast.Subscript, ast.Attribute, ast.Name)):
            value = self.evaluate(node, self.variable)
            if is_inert(value.now) or value.now is UNKNOWN:
                self._beside(statement, target, [], value)
            else:  # A module or a function.
                self.lines += (f"{target} = {value.code}",)
                self._assigned = {**self._assigned, target: value}
        else:
            raise Opaque

    def _steps(self, call: Any) -> list[Step]:
        return steps_of(self, *arguments_of(self, call, self.variable))

    def _call(self, statement: Any, target: str) -> None:
        steps = self._steps(statement.value)
        argument, is_gate = statement.value.args[0], len(steps) == 1 and steps[0].kind in FORMULAS
        if self.pending:
            return self._beside(statement, target, steps, self.evaluate(argument, self.variable))
        if steps and not is_gate and not self._halves:
            return self._run(statement, target, steps, self.operand(self.evaluate(argument, self.variable)))
        input = ast.unparse(argument)
        if self._last or not is_gate:  # A gate gets a region of its own.
            raise Opaque
        if not self._halves:
            input = self._named(self._gate_input(self.evaluate(argument, self.variable), False))
        elif input not in self._halves[:2] or self._flow.is_read_after(statement, input):
            raise Opaque
        self._require_harmless(steps[0])
        self.pending, self.holder = Pending(steps[0], input, steps[0].on(input)), target
        self._last, self._gate = statement, (statement, argument)

    def _gate_input(self, value: Value, is_whole: bool) -> str:
        """A gate that is too small should cost next to nothing, so that is tested first where it can be."""
        test = self.call(runtime.is_worth_gating, self.operand(value), is_whole)
        self.first = (test,) if value.code.isidentifier() and not self._ifs and value.code[:2] != "_v" else ()
        self.require("True" if self.first else test)
        return value.code

    def _beside(self, statement: Any, target: str, steps: list[Step], input: Value) -> None:
        """Computes something else. If that raised while a norm waits, its statistics would not be updated."""
        is_alias = not steps and (not input.is_inert or input.code.isidentifier())  # It may be None.
        kinds = [each.kind for each in ([*steps, self.pending.step] if self.pending else steps)]
        if is_alias or self._halves or NORMS.keys() & kinds:
            raise Opaque
        code = self.operand(input)
        for step in steps:
            self._require_harmless(step)
            code = step.on(self._laid_out(step, code))
        self._store(self._last or statement, target, code)

    def _absorb(self, statement: Any, target: str) -> None:
        steps, kind = self._steps(statement.value), self.pending.step.kind
        followers = ("dropout", *((*ACTIVATIONS, *_NOT_AFTER_NORMS) if kind in NORMS else NORMS))
        is_operand = ast.unparse(statement.value.args[0]) == self.holder and kind not in FORMULAS
        if not is_operand or (steps and steps[0].kind not in followers):
            raise Opaque
        self._run(statement, target, steps, "")

    def _run(self, statement: Any, target: str, steps: list[Step], input: str) -> None:
        """Applies the steps to the pending result if there is one, and otherwise to `input`."""
        for step in steps:
            pending, kind = self.pending, self.pending and self.pending.step.kind
            self._may_have_written |= step["inplace"].code != "False" or step["running_mean"].now is not None
            if step.kind == "dropout" and pending:
                self._require_harmless(step)
                self.pending = replace(pending, stock=step.on(pending.stock))
            elif kind in NORMS and step.kind in ACTIVATIONS:
                input = self._computed(step)
            elif kind == "convolution" and step.kind in NORMS and step["running_mean"].now is None:
                self.lines += (f"_h_, _a_ = {self.call(runtime.split_sum, pending.input, *pending.addends)}",)
                whole = self.call(runtime.joined, "_h_", "_a_", pending.addends[0])
                self.pending = Pending(step, "_h_", step.on(whole), ("_a_",))
                self._gain(step, "bias", None)
            else:
                reason = f"the norms do not fuse {step.kind}" if step.kind in _NOT_AFTER_NORMS else None
                input = self._laid_out(step, self._named(self._computed(None, reason) if pending else input))
                if step.kind in NORMS or (step.kind == "convolution" and step["bias"].now is not None):
                    self._start(step, input)
                elif step.kind == "dropout" and step["p"].now == 0:
                    self.require(f"{step['p'].code} == 0")
                else:
                    input = step.on(input)
        self.holder, self._last = target, statement
        if not self.pending:
            self._store(statement, target, input)

    def _start(self, step: Step, input: str) -> None:
        weight, bias = step["weight"].code, step["bias"].code
        if step.kind in NORMS:
            self.pending = Pending(step, input, step.on(input), ("None",))
        else:
            self.require(f"{bias} is not None and {bias}.dtype is {weight}.dtype")
            arguments = f"{step.callee}, {input}, {weight}, {bias}"
            self.pending = Pending(step, arguments, step.on(input), (step["dims"].now,))

    def _combine(self, statement: Any, target: str) -> None:
        """A convolution plus an embedding, or a gate's product."""
        node, pending, halves = statement.value, self.pending, self._halves
        is_second = ast.unparse(node.left) != self.holder
        mine, other = (node.right, node.left) if is_second else (node.left, node.right)
        is_sum = (
            isinstance(node.op, ast.Add) and pending.step.kind == "convolution" and len(pending.addends) == 1
        )
        is_product = isinstance(node.op, ast.Mult) and pending.step.kind in FORMULAS
        if ast.unparse(mine) != self.holder or not (is_sum or is_product):
            raise Opaque
        require_torchs(self, "Tensor.__add__ Tensor.__mul__")
        code = ast.unparse(other) if halves else self.operand(self.evaluate(other, self.variable))
        stock = "({} {} {})".format(*[pending.stock, "+" if is_sum else "*", code][:: -1 if is_second else 1])
        if is_sum:
            source = self._flow.source_of(statement, other)
            if source and not re.search("None|view|reshape|unsqueeze", ast.unparse(source)):  # A residual.
                raise Opaque
            self.pending = replace(pending, stock=stock, addends=(*pending.addends, code, is_second))
            self.holder, self._last = target, statement
            return
        if halves:
            name = _ON_HALVES.get((pending.step.kind, halves.index(pending.input)))
            is_other_half = {pending.input, code} == {*halves[:2]}
            if not name or not is_other_half or self._flow.is_read_after(statement, code):
                raise Opaque
            fused = self.call(runtime.gated_halves, repr(name), halves[2])
            stock = f"(lambda {halves[0]}, {halves[1]}: {stock})(*{halves[2]}.chunk(2, dim=-1))"
        elif self._has_rows(*self._gate) and self._has_rows(statement, other):
            fused = self.call(runtime.gated, repr(pending.step.kind), pending.input, code)
        else:
            raise Opaque("its factors are not both a linear layer's output, or cut along the last dimension")
        self._gain(None, "gate", pending.step.kind)
        self.pending, self._halves = None, ()
        self._store(statement, target, f"_r_ if (_r_ := {fused}) is not None else {stock}")

    def _computed(self, activation: Step | None, reason: str | None = None) -> str:
        """The code for the pending result."""
        pending, self.pending = self.pending, None
        step, name, slope, stock = pending.step, None, "0.0", pending.stock
        if step.kind not in NORMS:
            return stock
        if activation:
            name, slope, stock = activation.kind, activation["negative_slope"].code, activation.on(stock)
        self._gain(step, "norm", name, reason)
        fused = f"({self._keeps_layout}, {name!r}, {slope}, {pending.addends[0]})"
        kernel = self.call(NORMS[step.kind], fused, pending.input + step.arguments)
        return f"_r_ if {step.check.format(pending.input)}(_r_ := {kernel}) is not None else {stock}"

    def _require_harmless(self, step: Step) -> None:
        p, training, inplace = step["p"], step["training"], step["inplace"]
        if step.kind == "dropout":
            self.require(f"({p.code} == 0 or (not {training.code} and 0 <= {p.code} <= 1))")
            if p.now != 0 and training.now is True:
                self.obstacle = "an active dropout lies before the activation, so it is fused only in eval()"
        elif inplace.code != "False":
            self.require(f"not {inplace.code}")
            if inplace.now is True:
                self.obstacle = "an activation on the way works in place"

    def _laid_out(self, step: Step, input: str) -> str:
        is_image = self._keeps_layout and step.kind == "convolution" and step["dims"].now > 3
        return self.call(runtime.as_channels_last, input, step["dims"].now) if is_image else input

    def _named(self, code: str) -> str:
        self.lines += () if code.isidentifier() else (f"_h_ = {code}", "_r_ = None")
        return code if code.isidentifier() else "_h_"

    def _store(self, statement: Any, target: str, code: str) -> None:
        self.lines += (f"{target} = {code}",)
        self._assigned, self._last = {**self._assigned, target: Value(target, is_inert=True)}, statement
        if not self.pending:  # Frees the tensors when the stock code would have.
            self.lines += ("_h_ = _a_ = _r_ = None", *self._releases)
            self.holder, self._releases = "", ()

    def _gain(self, norm: Step | None, what: str, activation: str | None, reason: str | None = None) -> None:
        module = self._flow.module if norm is None or norm.module is None else norm.module
        self.notes += ((module, what, activation, reason),)
        self.gains += (what,) if activation or what == "bias" else ()

    def _has_rows(self, statement: Any, factor: ast.expr) -> bool:
        """Whether a factor will be laid out as the kernel needs, so that the report is true."""
        source = self._flow.source_of(statement, factor)
        callees = self._flow.names.values(source.func) if isinstance(source, ast.Call) else []
        kinds = " ".join(type(part).__name__ for each in callees for part in modules_of(each).values())
        return source is None or "Linear" in kinds or bool(_ROWS.fullmatch(ast.unparse(source)))

    def _is_absorbed_later(self) -> bool:
        """Whether the next use of the pending result is one that the report should explain."""
        later = self._flow.statements[self._flow.statements.index(self._last) + 1 :]
        use = next((each for each in later if reads(each, self.holder) and not hasattr(each, "body")), None)
        node: Any = getattr(use, "value", None)
        if self.pending.step.kind in FORMULAS:  # A constant or an attribute is only a scale.
            is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
            return is_product and not {ast.Constant, ast.Attribute} & {type(node.left), type(node.right)}
        with suppress(Opaque, RecursionError):
            steps = Region(self._flow, self.turn, False)._steps(node)
            return all(each.kind in (*ACTIVATIONS, "dropout") for each in steps[:1])
        return False


def _mentions(code: str, variable: str) -> bool:
    return bool(re.search(rf"(?<![\w.']){variable}\b", code))
