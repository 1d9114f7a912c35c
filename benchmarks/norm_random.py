"""A norm over the memory floor on 100 seeded random inputs, and beside torch.compile on its worst.

    python benchmarks/norm_random.py build [--seed N] [--worst N] [--small-planes]

It times instance norm on any shape, or group norm with SiLU on small contiguous planes.
"""

import argparse
import multiprocessing
import statistics
from functools import partial
from pathlib import Path

import kernels
import torch
import torch.nn.functional as F
from norm_shapes import random_shapes, small_plane_shapes

from hubkernels.benchmark.timing import CudaTimer, copies_for


def arguments_for(shape):
    x = shape.tensor()
    return x, shape.groups, x.new_empty(shape.sizes[1]).normal_(), x.new_empty(shape.sizes[1]).normal_()


def eager(x, groups, weight, bias):
    if groups == x.shape[1]:
        return F.instance_norm(x, weight=weight, bias=bias)
    return F.silu(F.group_norm(x, groups, weight, bias))


def fused(kernel, x, groups, weight, bias):
    if groups == x.shape[1]:
        return kernel.instance_norm(x, weight=weight, bias=bias)
    return kernel.group_norm(x, groups, weight, bias, activation="silu")


def compiled():
    torch.compiler.reset()
    return torch.compile(eager, dynamic=False)


def fill_compile_cache(shape):
    compiled()(*arguments_for(shape))


def measure(timer, shape, **functions):
    """Microseconds for each function, and for the floor."""
    copies = [arguments_for(shape) for _ in range(copies_for(shape.nbytes))]
    timer.add("floor", [partial(torch.neg, copy[0]) for copy in copies])
    for name, function in functions.items():
        timer.add(name, [partial(function, *copy) for copy in copies])
    return timer.measure()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path, help="a folder of variants")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=15, help="how many to compile")
    parser.add_argument("--small-planes", action="store_true", help="time group norm")
    arguments = parser.parse_args()
    draw = small_plane_shapes if arguments.small_planes else random_shapes
    ours, timer, ratios = partial(fused, kernels.get_local_kernel(arguments.build)), CudaTimer(), {}

    with timer.session():
        for shape in draw(arguments.seed, 100):
            times = measure(timer, shape, ours=ours)
            ratios[shape] = times["ours"] / times["floor"]
        mean, most = statistics.geometric_mean(ratios.values()), max(ratios.values())
        print(f"{timer.hardware}. Over the floor: {mean:.2f} in the geometric mean, {most:.2f} at worst")
        worst = sorted(ratios, key=ratios.get, reverse=True)[: arguments.worst]
        with multiprocessing.get_context("spawn").Pool() as pool:
            pool.map(fill_compile_cache, worst)
        for shape in worst:
            times = measure(timer, shape, ours=ours, compile=compiled())
            print(*shape, *(f"{name} {time:.1f}" for name, time in times.items()), sep=" | ")


if __name__ == "__main__":
    main()
