"""`wheel -r` reads a requirements file as `space` does."""

import pytest
from support.projects import write_files
from support.sources import archive
from support.spaces import use_index, write_space, write_wheel

import hubkernels
from hubkernels.targets.extension import extension_target
from hubkernels.targets.machine import this_machine
from hubkernels.wheel import building

HERE = this_machine()
SCRIPT = "setup(ext_modules=[Extension()])"


@pytest.fixture
def built(tmp_path, monkeypatch):
    """The source and the target of each build that is asked for."""
    index, asked = use_index(monkeypatch, tmp_path / "index"), []
    for release in ("2.9.1", "2.10.0", "2.11.0", "2.12.0", "2.13.0"):
        write_wheel(index, f"torch-{release}-py3-none-any.whl")
    write_wheel(index, "tied-1-py3-none-any.whl", requires=["torch==2.10.0"])
    write_wheel(index, "both-1-py3-none-any.whl")
    archive(write_files(tmp_path / "op", {"setup.py": SCRIPT}), index / "both-1.tar.gz")
    archive(tmp_path / "op", index / "op-1.tar.gz")

    def build(order, source, origin, may_be_plain):
        asked.append((origin.source, extension_target(order.settings)))
        return [(hubkernels.BuiltWheel(tmp_path / origin.source, "", None, None, [], []), None)]

    monkeypatch.setattr(building.Order, "package", build)
    monkeypatch.setattr(building.Order, "rehearse", lambda *_: None)
    return asked


@pytest.mark.parametrize(
    ("lines", "torch", "cuda"),
    [
        ("Torch==2.11.*", "2.11", "13.0"),
        ("torch==2.9.1+cu126", "2.9", "12.6"),
        ("torch~=2.10.0", "2.10", "12.8"),
        ("torch>=2.10,<2.12", "2.11", "13.0"),
        ("--extra-index-url https://example.org/whl/cu126\ntorch==2.11.0", "2.11", "12.6"),
        ("--index-url https://example.org/whl/cu126", "2.13", "12.6"),
        ("torchvision==0.24.0", "2.9", "12.8"),
        ("torch\ntied==1", "2.10", "12.8"),
        ("torch<2.13\ntorch==2.8.0; python_version < '3'", "2.12", "13.0"),
    ],
)
def test_the_wheels_suit_the_torch_that_pip_installs(tmp_path, built, lines, torch, cuda):
    space = write_space(tmp_path / "space", f"{lines}\nop\n", python=HERE.python_version)
    hubkernels.build_wheels(requirements=space / "requirements.txt")
    ((_, target),) = built
    assert (str(target.torch), str(target.cuda)) == (torch, cuda)
    runtime = hubkernels.check(space, hardware="t4").runtime
    assert f"torch {torch}" in runtime
    assert f"CUDA {cuda}" in runtime


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("both", {}, []),
        ("--no-binary both\nboth", {}, ["both"]),
        ("op\ntorch==2.9.1", {"torch": "2.13"}, ["op"]),
    ],
)
def test_what_pip_would_compile_is_built_for_the_torch_that_is_named(
    tmp_path, built, lines, options, expected
):
    hubkernels.build_wheels(requirements=write_space(tmp_path, lines) / "requirements.txt", **options)
    assert [(name, str(target.torch)) for name, target in built] == [
        (name, options.get("torch", str(HERE.torch_version))) for name in expected
    ]


def test_each_machine_builds_what_its_own_pip_would_compile(tmp_path, built):
    write_wheel(tmp_path / "index", "half-1-py3-none-manylinux2014_x86_64.whl")
    archive(tmp_path / "op", tmp_path / "index" / "half-1.tar.gz")
    lines = "torch==2.10.0\nhalf\nop; platform_machine == 'x86_64'\n"
    file = write_files(tmp_path, {"requirements.txt": lines}) / "requirements.txt"
    hubkernels.build_wheels(requirements=file, hardware="h100,dgx-spark")
    found = [(name, each.machine, str(each.cuda), *map(str, each.archs)) for name, each in built]
    assert found == [("op", "x86_64", "12.8", "9.0"), ("half", "aarch64", "13.0", "12.1")]
