"""Times every strategy of the norm, in many cuts, to fit the planner's costs.

    python benchmarks/norm_cuts.py build cuts.jsonl [--seed N] [--count N] [--seconds N]

It prints, for each shape and pass, the planner's own choice beside the fastest, and writes every time to the
file. Each result is also compared with that of the planner's choice.
"""

import argparse
import json
import math
import runpy
import statistics
import time
from itertools import product
from pathlib import Path

import kernels
import torch
from norm_shapes import Shape, random_shapes, small_plane_shapes

CASES = runpy.run_path(str(Path(__file__).parent.parent / "cases" / "norm.py"))  # The shapes of `bench`.
MODELS = [*(sizes for sizes, _ in CASES["GROUP_SHAPES"]), (2, 640, 64, 64)]


def problems(seed, count):
    """Each is a shape, whether it is the backward pass, and its weight in the fit."""
    known = [Shape(sizes, "float16", last, 32) for sizes, last in product(MODELS, (True, False))]
    for sizes, dtype, last in CASES["GPU_SHAPES"]:
        known.append(Shape(sizes, str(CASES["DTYPES"][dtype]).removeprefix("torch."), last, sizes[1]))
    yield from product(known, (False, True), [5])
    yield from product(random_shapes(seed, count, (1, 100), grouped=True), (False, True), [1])
    yield from product(small_plane_shapes(seed, 3 * count), (False, True), [1])
    yield from product(random_shapes(seed, 10 * count, (0.5, 500), share_last=0.75), [False], [1])
    yield from product(random_shapes(seed + 1, 3 * count, (0.3, 200), share_last=0.6), [True], [1])


def for_instance_norm(shape):
    yield from (("block", None), ("team", None), ("relay", None))
    for strategy, accesses in product(("registers", "packed"), (1, 2, 4, 8)):
        yield strategy, (32, 64, accesses, 1, 1, 1)
    whole_row = min(shape.sizes[1] * getattr(torch, shape.dtype).itemsize, 4096)
    for strip, positions, team in product((whole_row, 32, 64, 128, 256, 512), (8, 16, 32), (1, 2, 4, 8)):
        yield "scalars", (strip, 512, positions, 1, team, 1)


def on_patches(strip, flat, rounds):
    for (threads, resident), accesses in product(((512, 1), (256, 2), (128, 4), (64, 8)), (4, 16)):
        yield "patches", (strip, threads, accesses, resident, 1, 1, flat)
    for (threads, resident), team in product(((512, 1), (256, 2), (128, 4)), (2, 4, 8)):
        yield "cluster", (strip, threads, 4, resident, team, 1, flat)
    blocks = ((512, 1), (480, 1), (384, 1), (256, 2), (224, 2), (256, 1))
    for (threads, resident), count in product(blocks, rounds):
        yield "cooperative", (strip, threads, 2, resident, 0, count, flat)


def candidates(shape, backward):
    """Strategies, each with its cut: strip_bytes, threads, accesses, resident, team, rounds and flat."""
    yield "auto", None
    if shape.groups == shape.sizes[1]:
        yield from for_instance_norm(shape)
    else:
        for threads, accesses in product((64, 128, 256), (1, 2, 4, 8)):
            yield "groups", (32, threads, accesses, 1, 1, 1)
    on_chip = math.ceil(shape.nbytes * (1 + backward) / 24.5e6)
    for strip in (32, 64, 128, 256, 512, 2048) if shape.channels_last else (128,):
        yield from on_patches(strip, False, {1, *(math.ceil(on_chip * part) for part in (1, 0.75, 0.5))})
        if on_chip > 1 and shape.sizes[1] % 16:
            yield from on_patches(strip, True, [1])


def is_hopeless(shape, plan):
    """So few blocks, or so many tiny ones, that timing them would take most of the run."""
    return (
        shape.nbytes / plan["blocks"] > max(shape.nbytes / 48, 2.6e5) or shape.nbytes / plan["blocks"] < 500
    )


class Timer:
    """Replays a CUDA graph of calls, each on another copy of the input, once L2 is full of other data."""

    def __init__(self):
        self.filler = torch.zeros(32 << 20, device="cuda")
        self.pool, self.graph = torch.cuda.graph_pool_handle(), None

    def __call__(self, call, copies, best=math.inf):
        """Microseconds a call, and the last call's result."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool)
        for copy in copies[:-1]:
            call(*copy)
        result = call(*copies[-1])
        graph.capture_end()
        self.graph, times = graph, []  # A live graph keeps the pool.
        while len(times) < 2 or (len(times) < 4 and min(times) < 1.15 * best):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            self.filler.sum()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1e3 / len(copies))
        return min(times), result


def activation_of(shape):
    """None for instance norm, and SiLU for group norm."""
    return 0 if shape.groups == shape.sizes[1] else 3


def calls(ops, shape, x, backward):
    """The pass, and its floor."""
    weight, bias = torch.randn(2, shape.sizes[1], dtype=x.dtype, device="cuda")
    options = (shape.groups, 1e-5, activation_of(shape), 0.0)
    forward, gradients = ops.group_norm_no_grad.default, ops.group_norm_backward.default
    if not backward:
        return lambda x, _: forward(x, weight, bias, None, *options), lambda x, _: torch.neg(x)
    saved = ops.group_norm(x, weight, bias, None, *options)[1]
    return lambda x, grad: gradients(grad, x, weight, bias, None, saved, *options, True, False)[0], torch.add


def measure(ops, timer, shape, copies, backward):
    x = copies[0][0]
    weight = x.new_ones(shape.sizes[1])
    call, floor = calls(ops, shape, x, backward)
    expected, rows, seen, best = call(*copies[-1]), [], set(), math.inf
    for strategy, cut in candidates(shape, backward):
        ops._force_norm_plan(strategy, 0, 0)
        if cut:
            ops._force_norm_cut(*cut)
        try:
            text = ops._describe_norm_plan(x, shape.groups, backward, activation_of(shape), weight)
        except RuntimeError:  # The strategy does not serve this shape.
            continue
        if text in seen or (rows and is_hopeless(shape, json.loads(text))):
            continue
        seen.add(text)
        microseconds, result = timer(call, copies, best)
        if not (result - expected).float().norm() <= 5e-3 * expected.float().norm():
            print(f"WRONG: {shape} with {text}")
        del result
        best = min(best, microseconds)
        rows.append({"cut": cut, "plan": json.loads(text), "microseconds": round(microseconds, 2)})
    ops._force_norm_plan("auto", 0, 0)
    return {"shape": shape, "backward": backward, "floor": timer(floor, copies)[0], "rows": rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path, help="a folder of variants")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--count", type=int, default=60, help="of random group norms; instance norms are 13 times that"
    )
    parser.add_argument("--seconds", type=float, default=600, help="after which no more shapes start")
    arguments = parser.parse_args()
    ops, deadline = kernels.get_local_kernel(arguments.build).ops, time.monotonic() + arguments.seconds

    losses = []
    with torch.cuda.stream(torch.cuda.Stream()), arguments.output.open("w") as output:
        timer = Timer()
        for shape, backward, weight in problems(arguments.seed, arguments.count):
            if time.monotonic() > deadline:
                break
            count = min(max(math.ceil(100e6 / shape.nbytes), 2), 24)
            copies = [(shape.tensor(), shape.tensor()) for _ in range(count)]
            found = measure(ops, timer, shape, copies, backward)
            print(json.dumps({**found, "weight": weight}), file=output, flush=True)
            chosen, best = found["rows"][0], min(found["rows"], key=lambda row: row["microseconds"])
            losses.append(chosen["microseconds"] / best["microseconds"])
            print(*shape, "backward" if backward else "forward", f"floor {found['floor']:.1f}", end=" | ")
            print(chosen["plan"]["strategy"], chosen["microseconds"], end=" | ")
            print(best["plan"]["strategy"], best["cut"], best["microseconds"])
    loss = statistics.geometric_mean(losses)
    print(f"The planner's choice over the fastest: {loss:.3f} in {len(losses)} rows")


if __name__ == "__main__":
    main()
