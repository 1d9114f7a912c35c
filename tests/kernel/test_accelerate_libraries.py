"""`accelerate` on the models of nnU-Net, MONAI, diffusers and transformers, where those are installed."""

import pytest
import torch
from support.activations import fused_at_every_size  # noqa: F401
from support.blocks import accelerated, assert_same_step, calls_of
from support.libraries import MODELS, given

pytestmark = pytest.mark.slow

# How many fusions each has, and how many activations follow something that is neither a norm nor a gate.
EXPECTED = {
    "plain_conv_unet": (6, 0),
    "dyn_unet": (7, 3),  # After the sum of each residual block.
    "basic_unet": (18, 0),
    "seg_res_net": (7, 0),
    "diffusers_vae": (22, 0),
    "diffusers_unet": (21, 9),  # On the time embedding.
    "llama": (2, 0),
    "gemma": (2, 0),
    "phi3": (2, 0),
}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_every_pair_is_fused_and_the_step_is_the_same(activation, device, name, channels_last):
    torch.manual_seed(0)
    stock, run = MODELS[name]()
    model, report = accelerated(activation, stock.to(device), channels_last=channels_last)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_same_step(model, stock, run)
    calls = calls_of(run, model)
    activations = sum(calls[each] for each in ("relu", "leaky_relu", "silu", "gelu"))
    assert (len(report.fused), activations) == EXPECTED[name]
    assert not report.left
    assert calls["native_group_norm"] == calls["native_batch_norm"] == calls["cudnn_batch_norm"] == 0


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", ["dyn_unet", "seg_res_net", "plain_conv_unet"])
def test_monais_images_are_fused_and_keep_their_labels(activation, device, name, channels_last):
    meta_tensor = pytest.importorskip("monai.data").MetaTensor
    stock = MODELS[name]()[0].to(device)
    model, _ = accelerated(activation, stock, channels_last=channels_last)
    image = meta_tensor(given(stock, 2, 1, 8, 8, 8), meta={"patient": 7})
    assert model(image).meta["patient"] == 7
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_same_step(model, stock, lambda model: model(image).as_tensor())
    assert calls_of(model, image)["ours.group_norm"] == calls_of(model, image.as_tensor())["ours.group_norm"]
    assert any(name.startswith("ours.") for name in calls_of(model, image))


def test_llama_keeps_one_gate_sized_tensor_less_for_each_layer(activation):
    stock, run = MODELS["llama"]()

    def gate_sized(model):
        saved = {}

        def pack(tensor):
            if tensor.numel() == 2 * 5 * 32:
                saved[tensor.data_ptr()] = tensor

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda _: None):
            run(model)
        return len(saved)

    assert gate_sized(accelerated(activation, stock)[0]) == gate_sized(stock) - 2


def magvit_block():
    from diffusers.models.autoencoders.autoencoder_kl_magvit import EasyAnimateResidualBlock3D

    return EasyAnimateResidualBlock3D(4, 4, norm_num_groups=2, spatial_group_norm=True), (1, 4, 1, 4, 4)


def sana_feed_forward():
    from diffusers.models.transformers.sana_transformer import GLUMBConv

    return GLUMBConv(4, 4), (1, 4, 4, 4)


def flux2_feed_forward():
    from diffusers.models.transformers.transformer_flux2 import Flux2FeedForward

    return Flux2FeedForward(4), (1, 3, 4)


def monai_with_prelu():
    from monai.networks.blocks import Convolution

    return Convolution(2, 4, 4), (1, 4, 4, 4)


@pytest.mark.parametrize(
    ("make", "fused", "words"),
    [
        (magvit_block, 0, "no activation directly follows it"),
        (sana_feed_forward, 0, "cut along the last dimension"),
        (flux2_feed_forward, 1, "silu(gate) × up"),
        (monai_with_prelu, 0, "do not fuse prelu"),
    ],
)
def test_the_report_tells_what_runs(activation, make, fused, words):
    pytest.importorskip("monai" if make is monai_with_prelu else "diffusers")
    stock, shape = make()
    model, report = accelerated(activation, stock)
    ours, theirs = (calls_of(each, given(each, *shape)) for each in (model, stock))
    assert len(report.fused) == theirs["silu"] - ours["silu"] == fused
    assert words in str(report)
