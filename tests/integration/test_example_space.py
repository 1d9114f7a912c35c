"""The example Space's handling of odd pictures and wrong kernels. test_consumers.py opens it in a browser."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support.checkout import ROOT

gradio = pytest.importorskip("gradio")
Image = pytest.importorskip("PIL.Image")

RAMP = np.linspace(0, 1, 64).reshape(8, 8)
COLOURS = np.random.default_rng(0).normal([200, 60, 100], 9, (16, 16, 3)).astype("uint8")
GREY = Image.fromarray((RAMP * 255).round().astype("uint8"))


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Starts the app with a kernel, and returns the function that Submit calls on two uploaded pictures."""
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "0")

    def start(kernel, repo="org/activation"):
        monkeypatch.setenv("KERNEL_REPO", repo)
        monkeypatch.setattr("kernels.get_kernel", lambda *_, **__: kernel)
        demo = runpy.run_path(ROOT / "examples/space/app.py")["demo"]

        def submit(*pictures, suffix=".png"):
            arguments = []
            for component, picture in zip(demo.input_components, pictures, strict=True):
                file = tmp_path / f"upload{suffix}"
                picture.save(file)
                upload = gradio.data_classes.ImageData(path=str(file), orig_name=file.name)
                arguments.append(component.preprocess(upload))
            return demo.fn(*arguments)[0].astype(int)

        return submit

    return start


@pytest.mark.parametrize(
    ("picture", "suffix"),
    [
        (Image.fromarray((RAMP * 65535).astype("uint16")), ".png"),
        (Image.fromarray((RAMP * 65535).astype(">u2")), ".tiff"),
        (Image.fromarray((RAMP * 2**30).astype("int32")), ".tiff"),
        (Image.fromarray(RAMP.astype("float32")), ".tiff"),
        (GREY.convert("P"), ".png"),
        (GREY.convert("LA"), ".png"),
        (GREY.convert("CMYK"), ".tiff"),
    ],
    ids=lambda value: getattr(value, "mode", value),
)
def test_a_picture_of_any_depth_gives_what_its_8_bit_copy_gives(start, activation, picture, suffix):
    submit, colours = start(activation), Image.fromarray(COLOURS)
    as_content, as_style = submit(GREY, colours), submit(colours, GREY)
    assert as_content.std(axis=(0, 1)) == pytest.approx([9, 9, 9], abs=1)
    assert abs(submit(picture, colours, suffix=suffix) - as_content).max() <= 1
    assert abs(submit(colours, picture, suffix=suffix) - as_style).max() <= 1


def test_transparent_pixels_count_as_white(start, activation):
    invisible = Image.new("RGBA", (4, 4), (255, 0, 0, 0))
    assert (start(activation)(GREY, invisible) == 255).all()


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (5, 1)])
def test_a_tiny_picture_gets_or_gives_the_mean_colour(start, activation, size):
    submit, tiny = start(activation), Image.new("RGB", size, (10, 20, 30))
    result = submit(tiny, Image.fromarray(COLOURS))
    assert result.shape == (*size[::-1], 3) and abs(result - COLOURS.mean(axis=(0, 1))).max() <= 0.5
    assert (submit(GREY, tiny) == [10, 20, 30]).all()


def test_a_missing_or_wrong_kernel_is_named(start):
    with pytest.raises(SystemExit, match=r"KERNEL_REPO is not set\. Set it to the ORG/NAME"):
        start(None, repo="")
    with pytest.raises(SystemExit, match="org/relu is another kernel: it has no instance_norm"):
        start(SimpleNamespace(relu=abs), repo="org/relu")
    submit = start(SimpleNamespace(instance_norm=lambda x: x), repo="org/other")
    with pytest.raises(gradio.Error, match=r"instance_norm of org/other failed: .*unexpected keyword"):
        submit(GREY, GREY)
