"""Seeded random inputs for the norms' benchmarks: any layout and type, few to very many channels."""

import math
import random
from typing import NamedTuple

import torch


class Shape(NamedTuple):
    sizes: tuple[int, ...]
    dtype: str
    channels_last: bool
    groups: int

    @property
    def nbytes(self):
        return math.prod(self.sizes) * getattr(torch, self.dtype).itemsize

    def tensor(self):
        samples, channels, *positions = self.sizes
        options = {"dtype": getattr(torch, self.dtype), "device": "cuda"}
        if self.channels_last:
            return torch.randn(samples, *positions, channels, **options).movedim(-1, 1)
        return torch.randn(self.sizes, **options)


def random_shapes(seed, count, megabytes=(1, 500), grouped=False, share_last=0.5):
    generator, shapes = random.Random(seed), []

    def between(least, most):
        return round(least * (most / least) ** generator.random())

    while len(shapes) < count:
        dtype = generator.choice(["float16", "bfloat16", "float32"])
        elements = between(*(each * 10**6 for each in megabytes)) // getattr(torch, dtype).itemsize
        if grouped:
            groups = generator.choice([1, 4, 8, 16, 32, 32, 32, 32])
            channels = groups * generator.choice([2, 3, 4, 5, 8, 10, 16, 20, 30, 40, 64, 80])
        else:
            kinds = [
                between(2, 8),
                between(9, 300),
                8 * between(1, 64),
                2 ** between(4, 9),
                between(512, 4096),
            ]
            groups = channels = generator.choice(kinds)
        rank = generator.choice([2, 2, 3])
        side = between(16, max(elements // channels, 16) * 2) ** (1 / rank)
        if generator.random() < 0.4:
            positions = [2 ** round(math.log2(side))] * rank
        else:
            positions = [round(side * generator.uniform(0.8, 1.25)) for _ in range(rank)]
        samples = max(elements // (channels * math.prod(positions)), 1)
        shape = Shape((samples, channels, *positions), dtype, generator.random() < share_last, groups)
        if samples <= 4096 and megabytes[0] <= shape.nbytes / 1e6 <= megabytes[1]:
            shapes.append(shape)
    return shapes


def small_plane_shapes(seed, count, megabytes=(0.1, 100)):
    """Contiguous input of group norm, with planes from 2 × 2 to 32 × 32."""
    generator, shapes = random.Random(seed), []
    while len(shapes) < count:
        dtype = generator.choice(["float16", "bfloat16", "float32"])
        groups = generator.choice([1, 4, 8, 16, 32, 32, 32, 32])
        channels = groups * generator.choice([2, 3, 4, 8, 10, 16, 20, 32, 40, 64, 80])
        side = generator.choice([2, 3, 4, 5, 6, 7, 7, 8, 8, 10, 12, 14, 16, 19, 24, 28, 32])
        shape = Shape((round(2048 ** generator.random()), channels, side, side), dtype, False, groups)
        if megabytes[0] <= shape.nbytes / 1e6 <= megabytes[1]:
            shapes.append(shape)
    return shapes
