"""Instance norm against eager torch and the memory floor, on planes of 16 to 16 million elements.

    python benchmarks/norm_sweep.py build docs/instance-norm-sweep.svg [--elements N]

Powers of two have 64 channels, and the odd sizes between them 35. Where that would be more than --elements,
they have 8 and 3. The batch fills up the rest. The figures also go to a .json file beside the plot.
"""

import argparse
import json
import statistics
from functools import partial
from itertools import product
from pathlib import Path

import kernels
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure

PASSES = ("forward", "forward+backward")
LAYOUTS = ("contiguous", "channels last")
DTYPES = ("float16", "float32")


def shapes(elements):
    for power in range(4, 25):
        height, width = 2 ** (power // 2), 2 ** (power - power // 2)
        planes = [(height, width, 64, 8), (height + 1, (width * 5 // 4) | 1, 35, 3)]
        for rows, columns, many, few in planes[: 1 if power == 24 else 2]:
            channels = many if many * rows * columns <= elements else few
            yield max(elements // (channels * rows * columns), 1), channels, rows, columns


def microseconds(calls):
    """The median of a call in replays of a CUDA graph: 9 of them, or 3 of a slow one."""
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for call in calls:
        call()
    graph.capture_end()
    times = []
    while len(times) < 3 or (len(times) < 9 and sum(times) < 10):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(200_000)  # The graph is launched while this runs.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times) * 1e3 / len(calls)


def floor(backward, x, weight, bias, grad):
    torch.neg(x.detach())
    if backward:
        torch.add(x.detach(), grad)


def normalize(function, backward, x, weight, bias, grad):
    with torch.set_grad_enabled(backward):
        y = function(x, None, None, weight, bias)
    if backward:
        torch.autograd.grad(y, (x, weight, bias), grad)


def measure(kernel, shape, layout, dtype):
    order = torch.channels_last if layout == "channels last" else torch.contiguous_format
    grad = torch.empty(shape, dtype=getattr(torch, dtype), device="cuda", memory_format=order).normal_()
    weight, bias = (grad.new_empty(shape[1]).normal_().requires_grad_() for _ in range(2))
    # 128 MB of copies keep L2 cold.
    count = min(-(-(128 << 20) // grad.nbytes), 16)
    copies = [(torch.randn_like(grad).requires_grad_(), weight, bias, grad.clone()) for _ in range(count)]
    functions = {
        "floor": floor,
        "ours": partial(normalize, kernel.instance_norm),
        "eager": partial(normalize, F.instance_norm),
    }
    for name in PASSES:
        times = {
            contender: microseconds([partial(function, name != "forward", *copy) for copy in copies])
            for contender, function in functions.items()
        }
        yield {"shape": shape, "layout": layout, "dtype": dtype, "pass": name, **times}


def plot(rows, title, path):
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (name, layout) in zip(grid.flat, product(PASSES, LAYOUTS), strict=True):
        for (contender, colour), (dtype, dashes) in product(
            {"eager": "tab:orange", "ours": "tab:blue"}.items(), zip(DTYPES, ("-", ":"), strict=True)
        ):
            chosen = [
                row for row in rows if (row["pass"], row["layout"], row["dtype"]) == (name, layout, dtype)
            ]
            for parity, marker in enumerate(("o", "x")):
                line = [row for row in chosen if row["shape"][1] % 2 == parity]
                axes.plot(
                    [row["shape"][2] * row["shape"][3] for row in line],
                    [row[contender] / row["floor"] for row in line],
                    color=colour,
                    linestyle=dashes,
                    linewidth=1,
                    marker=marker,
                    markersize=3.5,
                    label=f"{contender}, {dtype}{', odd' * parity}",
                )
        axes.set(title=f"{name}, {layout}", xscale="log", yscale="log")
        axes.set_yticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], map(str, ticks))
        axes.grid(alpha=0.3)
    figure.suptitle(title)
    figure.supxlabel("Elements in a plane")
    figure.supylabel("Time over the memory floor")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path, help="a folder of variants")
    parser.add_argument("plot", type=Path)
    parser.add_argument("--elements", type=int, default=1 << 24, help="in a tensor, where its planes allow")
    arguments = parser.parse_args()
    kernel = kernels.get_local_kernel(arguments.build)

    rows = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for shape in shapes(arguments.elements):
            for layout, dtype in product(LAYOUTS, DTYPES):
                rows += measure(kernel, shape, layout, dtype)
            torch.cuda.empty_cache()  # Each graph has left a pool behind.
            arguments.plot.with_suffix(".json").write_text(json.dumps(rows))
    plot(rows, f"Instance norm on {torch.cuda.get_device_name()}, torch {torch.__version__}", arguments.plot)
    closest = min(rows, key=lambda row: row["eager"] / row["ours"])
    print(f"Of {len(rows)} points, the least speed-up is {closest['eager'] / closest['ours']:.2f}: {closest}")


if __name__ == "__main__":
    main()
