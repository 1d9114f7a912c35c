"""Times the style-transfer network of Johnson et al. on one image, with torch's instance norm and with ours.

    hubkernels publish --repo me/activation --hub ./hub
    hubkernels serve ./hub &
    HF_ENDPOINT=http://127.0.0.1:8765 python examples/style_transfer.py me/activation [SIDE]

The weights are random, which takes the same time as trained ones. The image is 512 × 512 by default.
"""

import copy
import sys

import torch
from kernels import get_kernel
from torch import nn
from torch.utils.benchmark import Timer


def convolution(inputs, outputs, size, stride=1):
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.InstanceNorm2d(outputs, affine=True)]


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.body = nn.Sequential(
            *convolution(channels, channels, 3), nn.ReLU(), *convolution(channels, channels, 3)
        )

    def forward(self, x):
        return x + self.body(x)


def network():
    layers = []
    for inputs, outputs, size, stride in ((3, 32, 9, 1), (32, 64, 3, 2), (64, 128, 3, 2)):
        layers += [*convolution(inputs, outputs, size, stride), nn.ReLU()]
    layers += [Residual(128) for _ in range(5)]
    for inputs in (128, 64):
        layers += [nn.Upsample(scale_factor=2), *convolution(inputs, inputs // 2, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 3, 9, padding=4))


def seconds(model, image):
    names = {"model": model, "image": image}
    return Timer("model(image)", globals=names, num_threads=torch.get_num_threads()).timeit(20).mean


kernel = get_kernel(sys.argv[1], version=1, trust_remote_code=True)
side = int(sys.argv[2]) if len(sys.argv) > 2 else 512
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_grad_enabled(False)

for dtype in (torch.float32, torch.float16) if device == "cuda" else (torch.float32,):
    for layout in (torch.contiguous_format, torch.channels_last):
        image = torch.rand(1, 3, side, side).to(device, dtype, memory_format=layout)
        stock = network().to(device, dtype, memory_format=layout)
        ours = kernel.convert_instance_norm(copy.deepcopy(stock), fuse_activations=True)
        expected = stock(image).float()
        difference = (ours(image) - expected).norm() / expected.norm()
        # The two take turns, and the best turn counts: at this size, a busy host delays the launches.
        turns = [(seconds(stock, image), seconds(ours, image)) for _ in range(5)]
        before, after = map(min, zip(*turns, strict=True))
        print(
            f"{dtype}, {layout}: {before * 1e3:.2f} ms -> {after * 1e3:.2f} ms, {before / after:.2f}× as fast"
            f" (relative difference {difference:.0e})"
        )
