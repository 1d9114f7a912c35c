"""This repository's kernel, published to the embedded hub, in the smoke test, the image and the Space."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.hub import hub_in_thread
from support.python_kernel import write_variant

from hubkernels.paths import cache_dir

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BASE_IMAGE = os.environ.get("HUBKERNELS_TEST_BASE_IMAGE")
PODMAN = ["podman", "--runtime", "runc"]
LIMITS = ["--ulimit", "nofile=4096:4096", "--ulimit", "nproc=4096:4096"]
SUBTLY_WRONG = """
import torch.nn.functional as F

instance_norm = F.instance_norm

def gelu_and_mul(x):
    gate, up = x.chunk(2, dim=-1)
    return F.gelu(gate, approximate="tanh") * up
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory, activation_build):
    folder = tmp_path_factory.mktemp("consumers")
    write_variant(folder / "wrong/build/torch-universal", {"__init__.py": SUBTLY_WRONG})
    shutil.copytree(activation_build, folder / "right/build", ignore=shutil.ignore_patterns("__pycache__"))
    with hub_in_thread(folder / "hub") as running:
        running.upload("org/activation", folder / "right", private=True)
        running.upload("org/wrong", folder / "wrong")
        yield running


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_the_smoke_script_names_its_device_and_can_require_a_gpu(hub):
    import torch

    smoke = [sys.executable, ROOT / "container/smoke.py", "org/activation"]
    done = run(*smoke, env=hub.environment())
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    assert done.stdout.endswith(f"-linux\nDevice: {device}\nSuccess!\n"), done.stderr
    without = run(*smoke, "--require-gpu", env=hub.environment(CUDA_VISIBLE_DEVICES=""))
    assert (without.returncode, without.stdout) == (1, "")
    assert "no GPU" in without.stderr


def build_image(image, tmp_path, *flags, token="", environment=None):
    import torch

    # The build gets this machine's certificates and local wheels, and a token that must reach no layer.
    links, certificates = os.environ.get("PIP_FIND_LINKS"), os.environ.get("PIP_CERT")
    settings = ["[global]", f"# {token}"]
    options = [*flags, "--secret", f"id=pip,src={tmp_path}/pip.conf"]
    if links:
        settings.append(f"find-links = {links}")
        options += ["--volume", f"{links}:{links}:ro"]
    if certificates:
        settings.append("cert = /run/secrets/ca")
        options += ["--secret", f"id=ca,src={certificates}"]
    (tmp_path / "pip.conf").write_text("\n".join(settings))
    options += [
        "--build-arg",
        f"BASE={BASE_IMAGE}",
        "--build-arg",
        f"TORCH=torch=={torch.__version__.split('+')[0]}",
    ]
    built = run(
        *PODMAN,
        "build",
        "--network=host",
        "--layers=false",
        "-t",
        image,
        *options,
        ROOT,
        env=environment,
    )
    assert built.returncode == 0, built.stdout + built.stderr


@pytest.mark.skipif(
    not BASE_IMAGE, reason="needs podman, and an image with Python in HUBKERNELS_TEST_BASE_IMAGE"
)
@pytest.mark.exhaustive
def test_the_image_passes_a_right_kernel_and_fails_a_wrong_one(hub, tmp_path):
    image = "localhost/hubkernels-smoke-test"
    build_image(image, tmp_path, token=hub.token, environment=hub.environment())

    def container(*arguments, before=(), token=True):
        flags = ["--rm", "--network=host", *LIMITS, "-e", "HF_ENDPOINT", "-e", "HF_TOKEN", *before]
        return run(*PODMAN, "run", *flags, image, *arguments, env=hub.environment(token=token))

    try:
        right, wrong = container("org/activation"), container("org/wrong")
        assert right.stdout.endswith("Device: CPU\nSuccess!\n"), right.stderr
        assert (wrong.returncode, "Success" in wrong.stdout) == (1, False)
        assert "gelu_and_mul in torch.float32 is wrong" in wrong.stderr
        assert "cannot load org/activation" in container("org/activation", token=False).stderr
        probe = f"id -u; command -v cc gcc g++ nvcc; grep -rlF -e {hub.token} /etc /home /run"
        assert container("-c", probe, before=["--entrypoint", "sh"]).stdout == "1000\n"
        assert hub.token not in run(*PODMAN, "inspect", image).stdout
    finally:
        run(*PODMAN, "rmi", "--force", image)


@pytest.mark.skipif(
    not (BASE_IMAGE and os.environ.get("HUBKERNELS_TEST_BUILDER_IMAGE")),
    reason="takes minutes, so it also needs HUBKERNELS_TEST_BUILDER_IMAGE=1",
)
def test_the_builder_image_builds_and_tests_a_new_project(tmp_path):
    image = "localhost/hubkernels-builder-test"
    build_image(image, tmp_path, "--target", "builder")
    volumes = [
        "-v",
        f"{tmp_path}:/work",
        "-v",
        f"{(cache_dir() / 'toolchains').resolve()}:/cache/hubkernels/toolchains",
    ]
    try:
        for arguments in (["init", "my-op"], ["test", "my-op", "--", "-k", "layout"]):
            done = run(*PODMAN, "run", "--rm", "--network=host", *LIMITS, *volumes, image, *arguments)
            assert done.returncode == 0, done.stdout + done.stderr
        assert "6 passed on cpu" in done.stdout
    finally:
        run(*PODMAN, "rmi", "--force", image)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_space_recolours_a_picture_in_a_browser(hub, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    pytest.importorskip("gradio")
    import numpy as np
    from PIL import Image

    noise = np.random.default_rng(0).normal
    Image.fromarray(noise(128, 30, (96, 128, 3)).clip(0, 255).astype("uint8")).save(tmp_path / "picture.png")
    Image.fromarray(noise([200, 60, 100], 9, (64, 64, 3)).astype("uint8")).save(tmp_path / "colours.png")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_ANALYTICS_ENABLED": "0",
        "GRADIO_TEMP_DIR": str(tmp_path),
    }
    environment = hub.environment(KERNEL_REPO="org/activation", **settings)
    space = subprocess.Popen([sys.executable, ROOT / "examples/space/app.py"], cwd=tmp_path, env=environment)
    try:
        while space.poll() is None:
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        with playwright.sync_playwright() as driver:
            offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
            page.set_default_timeout(120_000)
            page.goto(f"http://127.0.0.1:{port}")
            for index, name in enumerate(["picture.png", "colours.png"]):
                page.locator("input[type=file]").nth(index).set_input_files(tmp_path / name)
                page.locator(f"img[src*='{name}']").wait_for()
            page.get_by_role("button", name="Submit").click()
            result = page.locator("img[src*='image.png']").get_attribute("src")
            (tmp_path / "result.png").write_bytes(page.request.get(result).body())
            assert page.get_by_label("Ran on").input_value()
            page.screenshot(path=tmp_path / "page.png")

            (tmp_path / "cut.png").write_bytes((tmp_path / "picture.png").read_bytes()[:2000])
            page.reload()
            page.locator("input[type=file]").first.set_input_files(tmp_path / "cut.png")
            page.locator("img[src*='cut.png']").wait_for(state="attached")
            page.get_by_role("button", name="Submit").click()
            page.get_by_text("Picture: the file is damaged").first.wait_for()
    finally:
        space.kill()
        space.wait()
    pixels = np.asarray(Image.open(tmp_path / "result.png")).reshape(-1, 3)
    assert pixels.mean(0) == pytest.approx([200, 60, 100], abs=1.5)
    assert pixels.std(0) == pytest.approx([9, 9, 9], abs=1)
