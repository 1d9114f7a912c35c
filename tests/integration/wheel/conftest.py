import pytest

from hubkernels import build_wheel
from hubkernels.paths import cache_dir
from hubkernels.wheel import environment


@pytest.fixture(autouse=True)
def no_system_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "objects"))
    for name in ("HUBKERNELS_LAUNCHER", "TORCH_CUDA_ARCH_LIST", "SPACES_ZERO_GPU"):
        monkeypatch.delenv(name, raising=False)
    # No fixture includes torch's CUDA headers, which a CPU torch would download half a gigabyte for.
    monkeypatch.setattr(environment, "torch_headers", lambda *_, **__: cache_dir() / "no-headers")


@pytest.fixture
def build(tmp_path):
    return lambda path, **options: build_wheel(path, **{"out": tmp_path / "dist", **options})
