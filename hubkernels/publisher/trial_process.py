"""What the fresh process of a trial does. A trial's result is the fields of a `Trial`."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import kernels
import torch
from huggingface_hub import hf_hub_download

from hubkernels.client.load import load_folder
from hubkernels.errors import LoadError
from hubkernels.golden.loading import Kernel
from hubkernels.golden.vectors import load_vectors
from hubkernels.golden.verification import verify_vectors
from hubkernels.hub.failures import retrying
from hubkernels.release.layout import GOLDEN_FILE


def download(kernels_wanted: list[dict[str, Any]], trusted: list[str]) -> None:
    """Fills a trial's cache through the stock client, which refuses a publisher that is not trusted."""
    for wanted in kernels_wanted:
        install = partial(kernels.install_kernel, wanted["repo-id"], trust_remote_code=trusted)
        try:
            retrying(partial(install, version=wanted.get("version"), revision=wanted.get("revision")))
        except Exception as error:
            if untrusted := re.match(r"Kernel repository '(\S+)'.*trust_remote_code", str(error)):
                raise LoadError(
                    f"The kernel depends on {untrusted[1]}, whose publisher the hub does not trust.",
                    f"To let its code run here, pass `--trust-remote-code {untrusted[1]}`.",
                ) from error
            raise LoadError(
                f"Cannot download {wanted['repo-id']}: {type(error).__name__}: {error}",
                "Check the hub, and `kernel-depends` in build.toml.",
            ) from error
        if wanted.get("golden"):
            retrying(partial(_golden_of, wanted["repo-id"], wanted["revision"]))


def try_folder(folder: str, golden: str | None) -> tuple[str, bool, str]:
    """A kernel with dependencies is loaded offline, from a cache that holds only trusted ones."""
    return _try(Path(folder).name, lambda: (load_folder(folder, trust_remote_code=True), golden))


def try_release(repo_id: str, commit: str, golden: str | None) -> tuple[str, bool, str]:
    """Loading back shows what users get, so here it is the stock client and nothing of ours."""
    load = partial(kernels.get_kernel, repo_id, revision=commit, trust_remote_code=True)
    return _try(repo_id, lambda: (load(), golden and _golden_of(repo_id, commit)))


def _try(subject: str, load: Callable[[], tuple[ModuleType, str | None]]) -> tuple[str, bool, str]:
    try:
        module, golden = retrying(load)
    except Exception as failure:
        error = failure
        if isinstance(failure, LoadError) and isinstance(failure.__cause__, Exception):
            error = failure.__cause__  # What the import raised.
        if _is_this_machines_lack(error):
            return subject, False, f"{subject}: not run: {error}"
        raise LoadError(
            f"{subject} does not load: {type(error).__name__}: {error}",
            "Correct the kernel, and publish again.",
        ) from error
    kernel = Kernel.of(module)
    if golden is None:
        return kernel.variant, True, f"{kernel.variant}: loads; the project has no cases"
    verification = verify_vectors(kernel, load_vectors(Path(golden)))
    verification.raise_for_failures()
    return kernel.variant, True, verification.summary


def measure(folder: str, report: str) -> None:
    from hubkernels.benchmark.measuring import bench

    Path(report).write_bytes(bench(folder, trust_remote_code=True).to_json().encode())  # As in `try_folder`.


def _golden_of(repo_id: str, commit: str) -> str:
    cache = os.environ["KERNELS_CACHE"]
    return hf_hub_download(repo_id, GOLDEN_FILE, repo_type="kernel", revision=commit, cache_dir=cache)


def _is_this_machines_lack(error: Exception) -> bool:
    """A declared dependency, Triton (which a torch for GPUs brings) or the driver: no fault of the kernel."""
    if not isinstance(error, ImportError | OSError):
        return False
    needs_gpu = getattr(error, "name", None) == "triton" or "libcuda.so" in str(error)
    return "requires Python dependency" in str(error) or (needs_gpu and not torch.cuda.is_available())
