"""Gives one picture the colours of another, with adaptive instance norm on ZeroGPU."""

import os

import spaces  # Before torch, so that it can emulate CUDA outside a worker.

# isort: split
import gradio as gr
import kernels
import numpy as np
import torch

# ZeroGPU forks its workers, so loading must not start CUDA, as the check of the architecture would.
kernel = kernels.get_kernel(os.environ["KERNEL_REPO"], version=1, trust_remote_code=True, check_arch=False)


@spaces.GPU(duration=10)
def recolour(content: np.ndarray | None, style: np.ndarray | None) -> tuple[np.ndarray, str]:
    if content is None or style is None:
        raise gr.Error("Give both pictures.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # As (1, 3, H, W) views of the pixels these are channels-last, which the kernel reads in place.
    image, palette = (torch.tensor(p, device=device).float().permute(2, 0, 1)[None] for p in (content, style))
    spread, mean = torch.std_mean(palette, dim=(2, 3), correction=0)
    result = kernel.instance_norm(image, weight=spread, bias=mean)
    pixels = result[0].permute(1, 2, 0).clamp(0, 255).round().byte().cpu().numpy()
    return pixels, torch.cuda.get_device_name() if device == "cuda" else "CPU"


demo = gr.Interface(
    recolour,
    [gr.Image(label="Picture", sources=["upload"]), gr.Image(label="Colours from", sources=["upload"])],
    [gr.Image(label="Result", format="png"), gr.Textbox(label="Ran on")],
    title="Recolour with instance norm",
    description=__doc__,
    flagging_mode="never",
)

if __name__ == "__main__":
    demo.launch()
