"""Gives one picture the colours of another, with adaptive instance norm on ZeroGPU."""

import html
import os
import sys

import spaces  # Before torch, so that it can emulate CUDA outside a worker.

# isort: split
import gradio as gr
import kernels
import numpy as np
import torch
from PIL import Image

repo = os.environ.get("KERNEL_REPO", "").strip()
if not repo:
    sys.exit(
        "KERNEL_REPO is not set. Set it to the ORG/NAME that you published the `activation` kernel to:"
        " in the Space's settings under Variables, or in your shell. README.md has the steps."
    )
try:
    # ZeroGPU forks its workers, so loading must not start CUDA, as the check of the architecture would.
    kernel = kernels.get_kernel(repo, version=1, trust_remote_code=True, check_arch=False)
except Exception as error:
    sys.exit(
        f"Cannot load the kernel {repo}: {error}\n"
        "Check KERNEL_REPO, HF_ENDPOINT for a hub of your own, and HF_TOKEN for a private repo."
    )
if not hasattr(kernel, "instance_norm"):
    sys.exit(
        f"{repo} is another kernel: it has no instance_norm. Set KERNEL_REPO to your `activation` kernel."
    )


def pixels_of(picture: Image.Image) -> np.ndarray:
    """As (H, W, 3), from 0 to 255."""
    if picture.mode.startswith(("I", "F")):  # Grey of 16 or 32 bits, which Pillow would clip to white.
        grey = np.nan_to_num(np.asarray(picture, np.float32), posinf=0).clip(min=0)
        white = max(grey.max(), 1 if picture.mode == "F" else 65535)
        return np.stack([grey / white * 255] * 3, axis=-1)
    # A transparent pixel may hold any colour, so it becomes white.
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return np.asarray(on_white.convert("RGB"))


def picture(label: str) -> gr.Image:
    """Gradio decodes an upload before `recolour` runs, and shows a bare "Error" if that fails."""
    component = gr.Image(label=label, sources=["upload"], type="pil", image_mode=None)
    decode = component.preprocess

    def preprocess(payload):
        try:
            return payload and pixels_of(decode(payload))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            message = f"{label}: the file is damaged, too large or not a picture. Upload a JPEG or PNG."
            raise gr.Error(message, print_exception=False) from error

    component.preprocess = preprocess
    return component


@spaces.GPU(duration=10)
def recolour(content: np.ndarray | None, style: np.ndarray | None) -> tuple[np.ndarray, str]:
    if content is None or style is None:
        raise gr.Error("Give both pictures.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # As (1, 3, H, W) views of the pixels these are channels-last, which the kernel reads in place.
    image, palette = (torch.tensor(p, device=device).float().permute(2, 0, 1)[None] for p in (content, style))
    spread, mean = torch.std_mean(palette, dim=(2, 3), correction=0)
    if content.shape[:2] == (1, 1):  # Instance norm refuses a single pixel, which is its own mean.
        result = mean[..., None, None]
    else:
        try:
            result = kernel.instance_norm(image, weight=spread, bias=mean)
        except Exception as error:  # Gradio shows the message of no other exception than its own.
            raise gr.Error(html.escape(f"instance_norm of {repo} failed: {error}")) from error
    pixels = result[0].permute(1, 2, 0).clamp(0, 255).round().byte().cpu().numpy()
    return pixels, torch.cuda.get_device_name() if device == "cuda" else "CPU"


demo = gr.Interface(
    recolour,
    [picture("Picture"), picture("Colours from")],
    [gr.Image(label="Result", format="png"), gr.Textbox(label="Ran on")],
    title="Recolour with instance norm",
    description=__doc__,
    flagging_mode="never",
)

if __name__ == "__main__":
    demo.launch()
