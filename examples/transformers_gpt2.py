"""Puts the `activation` layers into GPT-2, and compares its logits and gradients with the stock model's.

    pip install transformers
    hf download openai-community/gpt2 --include "*.json" --include "*.safetensors" --local-dir gpt2
    hubkernels publish --repo me/activation --hub ./hub
    hubkernels serve ./hub &
    HF_ENDPOINT=http://127.0.0.1:8765 python examples/transformers_gpt2.py me/activation ./gpt2

The model is downloaded first because HF_ENDPOINT redirects every download, and that hub holds only kernels.
"""

import sys

import torch
from kernels import LayerRepository, Mode, kernelize, use_kernel_mapping
from transformers import AutoModelForCausalLM, AutoTokenizer

repo_id, model_folder = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForCausalLM.from_pretrained(model_folder).to(device).eval()  # No dropout.
tokenizer = AutoTokenizer.from_pretrained(model_folder)
tokens = tokenizer("Write a kernel once, and everyone gets a binary.", return_tensors="pt").input_ids.to(
    device
)


def logits_and_gradients():
    output = model(tokens, labels=tokens)
    gradients = torch.autograd.grad(output.loss, list(model.parameters()))
    return output.logits.detach(), torch.cat([gradient.flatten() for gradient in gradients])


stock = logits_and_gradients()

# The keys are transformers' names for its activations. GPT-2 has NewGELU.
layers = {"SiLU": "Silu", "GeLU": "Gelu"} | {
    name: name for name in ("GeluTanh", "NewGELU", "FastGELU", "QuickGELU")
}
mapping = {
    theirs: {device: LayerRepository(repo_id, layer_name=ours, version=1, trust_remote_code=True)}
    for theirs, ours in layers.items()
}
with use_kernel_mapping(mapping, inherit_mapping=False):
    kernelize(model, mode=Mode.TRAINING, device=device)

with torch.profiler.profile() as profile:
    kernelized = logits_and_gradients()

for event in profile.key_averages():
    if "::activate" in event.key:
        print(f"{event.count} × {event.key}")
for name, ours, theirs in zip(("logits", "gradients"), kernelized, stock, strict=True):
    print(f"{name}: relative difference {(ours - theirs).norm() / theirs.norm():.1e}")
