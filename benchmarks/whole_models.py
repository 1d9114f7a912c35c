"""Times whole models of other libraries: stock, with torch.compile, and after `accelerate`.

    pip install diffusers dynamic-network-architectures monai transformers
    python benchmarks/whole_models.py build [MODEL]... [--no-compile] [--small] [--profile]

Weights are random. Each contender runs in both layouts. The error is the distance of its output and its
gradients from the stock model's in float32, over their norm. --small is for trying the script on a CPU.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import kernels
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS, STEPS = 9, 3


@dataclass
class Workload:
    model: nn.Module
    input: torch.Tensor
    dtype: torch.dtype
    trains: bool = False
    autocast: bool = False  # Otherwise the weights have `dtype`.
    call: Callable = lambda model, x: model(x)


def decoder(small):
    """diffusers' AutoencoderKL decoder as in SDXL, one 1024 × 1024 image."""
    from diffusers import AutoencoderKL

    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[32] * 4 if small else [128, 256, 512, 512],
        layers_per_block=2,
    )
    side = 2 if small else 128
    return Workload(vae.decoder.eval(), torch.randn(1, 4, side, side), torch.bfloat16)


def nnunet(small):
    """nnU-Net's PlainConvUNet, 6 stages of 32 to 320, a step on 2 × 128³."""
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    widths = [4, 8] if small else [32, 64, 128, 256, 320, 320]
    model = PlainConvUNet(
        *(1, len(widths), widths, nn.Conv3d, 3, [1] + [2] * (len(widths) - 1), 2, 4, 2),
        conv_bias=True,
        norm_op=nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )
    return Workload(
        model, torch.randn(2, 1, *[16 if small else 128] * 3), torch.float16, trains=True, autocast=True
    )


def segresnet(small):
    """MONAI's SegResNet with 32 filters, a step on 1 × 4 × 160 × 160 × 128."""
    from monai.networks.nets import SegResNet

    model = SegResNet(init_filters=8 if small else 32, in_channels=4)
    shape = (16, 16, 16) if small else (160, 160, 128)
    return Workload(model, torch.randn(1, 4, *shape), torch.bfloat16, trains=True, autocast=True)


def unet(small):
    """Stable Diffusion 1.5's UNet2DConditionModel on 2 × 4 × 64 × 64."""
    from diffusers import UNet2DConditionModel

    widths, text, side = ([32] * 4, 8, 8) if small else ([320, 640, 1280, 1280], 768, 64)
    model = UNet2DConditionModel(block_out_channels=widths, cross_attention_dim=text).eval()
    time_step, prompt = torch.tensor(500), torch.randn(2, 77, text)
    prompts = {dtype: prompt.to(dtype) for dtype in (torch.float32, torch.float16)}

    def call(model, x):
        return model(x, time_step, prompts[x.dtype]).sample

    return Workload(model, torch.randn(2, 4, side, side), torch.float16, call=call)


def llama(small, layers=4, width=4096, inner=14336):
    """transformers' Llama, 4 layers of 4096 × 14336, a step on 8192 tokens."""
    from transformers import LlamaConfig, LlamaModel

    width, inner, tokens = (64, 128, 8) if small else (width, inner, 2048)
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    config = LlamaConfig(**sizes, num_key_value_heads=8, vocab_size=32)

    def call(model, x):
        return model(inputs_embeds=x, use_cache=False).last_hidden_state

    return Workload(LlamaModel(config), torch.randn(4, tokens, width), torch.bfloat16, trains=True, call=call)


# The GPU waits for the host in these.


def ddpm(small):
    """diffusers' UNet2DModel of 32 to 64 channels, a step on 8 × 3 × 32 × 32."""
    from diffusers import UNet2DModel

    model, time_step = UNet2DModel(block_out_channels=[32, 32, 64, 64]), torch.tensor(500)

    def call(model, x):
        return model(x, time_step).sample

    return Workload(model, torch.randn(1 if small else 8, 3, 32, 32), torch.bfloat16, True, True, call)


def resnet(small):
    """Eight times a convolution of 32 channels, a group norm and a ReLU, a step on 4 × 32 × 16 × 16."""
    layers = [(nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.GroupNorm(8, 32), nn.ReLU()) for _ in range(8)]
    model = nn.Sequential(*[layer for each in layers for layer in each])
    return Workload(model, torch.randn(4, 32, 16, 16), torch.bfloat16, trains=True)


def basic_unet(small):
    """MONAI's BasicUNet in 2D, a step on 2 × 1 × 64 × 64."""
    from monai.networks.nets import BasicUNet

    return Workload(BasicUNet(2), torch.randn(2, 1, 64, 64), torch.float16, trains=True, autocast=True)


def token(small):
    """transformers' Llama, 8 layers of 512 × 1536, one token."""
    work = llama(small, 8, 512, 1536)
    return Workload(work.model.eval(), work.input[:1, :1].clone(), torch.bfloat16, call=work.call)


WORKLOADS = {each.__name__: each for each in (decoder, nnunet, segresnet, unet, llama)}
WORKLOADS |= {each.__name__: each for each in (ddpm, resnet, basic_unet, token)}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def stepper(work, model, dtype):
    """A function that runs one forward, with its backward if the workload trains, and returns the output."""
    x = work.input if work.autocast else work.input.to(dtype)

    def step():
        with torch.set_grad_enabled(work.trains):
            with torch.autocast(DEVICE, work.dtype, enabled=work.autocast and dtype != torch.float32):
                output = work.call(model, x)
            if work.trains:
                model.zero_grad()
                # A scale that float16 holds, as a GradScaler would find.
                output.backward(torch.sin(3 * output.detach()) / 256)
        return output.detach()

    return step


def results(step, model):
    output = step().float()
    gradients = [each.grad.float().flatten() for each in model.parameters() if each.grad is not None]
    return output, torch.cat(gradients) if gradients else None


def milliseconds(step):
    synchronize = torch.get_device_module(DEVICE).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    synchronize()
    return (time.perf_counter() - start) / STEPS * 1e3


def contenders(work, kernel, with_compile):
    for last in (False, True) if work.input.dim() in CHANNELS_LAST else (False,):
        for name in ("stock", "compile", "ours") if with_compile else ("stock", "ours"):
            model = copy.deepcopy(work.model)
            if not work.autocast:
                model.to(work.dtype)
            if name == "ours":
                report = kernel.accelerate(model, channels_last=last)
                if not last:
                    print(report)
            elif last:
                model.to(memory_format=CHANNELS_LAST[work.input.dim()])
            if name == "compile":
                model.compile(dynamic=False)
            yield name + (", last" if last else ""), model


def warmed_up(work, models):
    """For each contender its step, and a note of its errors and its memory."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        exact = results(stepper(work, work.model, torch.float32), work.model)
    steps, notes = {}, {}
    for name, model in models:
        steps[name] = stepper(work, model, work.dtype)
        pairs = zip(results(steps[name], model), exact, strict=True)
        errors = [(found - true).norm() / true.norm() for found, true in pairs if true is not None]
        notes[name] = "errors " + " ".join(f"{error:.2e}" for error in errors)
        if DEVICE == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            steps[name]()
            notes[name] += f", a step's memory {(torch.cuda.max_memory_allocated() - before) / 2**20:.0f} MiB"
    return steps, notes


def compare(steps, notes, with_profile):
    samples = {name: [] for name in steps}
    for _ in range(ROUNDS):  # The contenders take turns, so that drift affects them alike.
        for name, step in steps.items():
            samples[name].append(milliseconds(step))
    for name, times in samples.items():
        print(f"{statistics.median(times):10.2f} ms  {name:14} {notes[name]}", flush=True)
    if with_profile:
        with torch.profiler.profile() as profile:
            milliseconds(list(steps.values())[-1])
        events = [each for each in profile.key_averages() if each.device_type.name == "CUDA"]
        for event in sorted(events, key=lambda each: -each.device_time_total)[:16]:
            each_step = event.device_time_total / STEPS / 1e3
            print(f"{each_step:10.2f} ms  {event.count // STEPS:4} × {event.key[:150]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("models", nargs="*", help=", ".join(WORKLOADS))
    for flag in ("--no-compile", "--small", "--profile"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    kernel = kernels.get_local_kernel(options.build)
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU", "torch", torch.__version__)
    for name in options.models or WORKLOADS:
        print(f"\n{WORKLOADS[name].__doc__}")
        torch.manual_seed(0)
        with torch.device(DEVICE):
            work = WORKLOADS[name](options.small)
        torch.compiler.reset()
        compare(*warmed_up(work, contenders(work, kernel, not options.no_compile)), options.profile)


if __name__ == "__main__":
    main()
