"""The fresh process of a trial: reads its task from stdin, and writes the answer to the file it is given."""

import json
import os
import re
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import kernels
import torch
from huggingface_hub import hf_hub_download

from hubkernels.client.load import load_folder
from hubkernels.errors import HubkernelsError, LoadError, UsageError
from hubkernels.golden.loading import Kernel
from hubkernels.golden.verification import verify_kernel
from hubkernels.hub.failures import retrying
from hubkernels.release.layout import GOLDEN_FILE


def download(task: dict[str, Any]) -> dict[str, Any]:
    """Fills a trial's cache through the stock client, which refuses a publisher that is not trusted."""
    for wanted in task["downloads"]:
        install = partial(kernels.install_kernel, wanted["repo-id"], trust_remote_code=task["trusted"])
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
    if "repo_id" in task and task["golden"]:
        retrying(lambda: _golden_of(task))
    return {}


def answer(task: dict[str, Any]) -> dict[str, Any]:
    subject = task.get("repo_id") or Path(task["folder"]).name
    try:
        module, golden = retrying(lambda: _load(task))
    except Exception as failure:
        error = failure
        if isinstance(failure, LoadError) and isinstance(failure.__cause__, Exception):
            error = failure.__cause__  # What the import raised.
        if _is_this_machines_lack(error):
            return {"variant": subject, "loaded": False, "summary": f"{subject}: not run: {error}"}
        raise LoadError(
            f"{subject} does not load: {type(error).__name__}: {error}",
            "Correct the kernel, and publish again.",
        ) from error
    variant = Kernel.of(module).variant
    if golden is None:
        return {"variant": variant, "loaded": True, "summary": f"{variant}: loads; the project has no cases"}
    verification = verify_kernel(module, Path(golden))
    verification.raise_for_failures()
    return {"variant": variant, "loaded": True, "summary": verification.summary}


def measure(task: dict[str, Any]) -> dict[str, Any]:
    from hubkernels.benchmark.measuring import bench

    report = bench(Path(task["folder"]), trust_remote_code=True)  # As in `_load`.
    Path(task["report"]).write_bytes(report.to_json().encode())
    return {}


def _load(task: dict[str, Any]) -> tuple[ModuleType, str | None]:
    """A kernel with dependencies is loaded offline, from a cache that holds only trusted ones."""
    if "folder" in task:
        return load_folder(task["folder"], trust_remote_code=True), task["golden"]
    # Loading back shows what users get, so here it is the stock client and nothing of ours.
    module = kernels.get_kernel(task["repo_id"], revision=task["commit"], trust_remote_code=True)
    return module, _golden_of(task) if task["golden"] else None


def _golden_of(task: dict[str, Any]) -> str:
    where = {"repo_type": "kernel", "revision": task["commit"], "cache_dir": os.environ["KERNELS_CACHE"]}
    file: str = hf_hub_download(task["repo_id"], GOLDEN_FILE, **where)
    return file


def _is_this_machines_lack(error: Exception) -> bool:
    """A declared dependency, Triton (which a torch for GPUs brings) or the driver: no fault of the kernel."""
    if not isinstance(error, ImportError | OSError):
        return False
    needs_gpu = getattr(error, "name", None) == "triton" or "libcuda.so" in str(error)
    return "requires Python dependency" in str(error) or (needs_gpu and not torch.cuda.is_available())


if __name__ == "__main__":
    try:
        given = json.load(sys.stdin)
        job = download if "downloads" in given else measure if "report" in given else answer
        result = job(given)
    except HubkernelsError as failure:
        result = {"cause": failure.cause, "remedy": failure.remedy}
        result["is_usage"] = "report" in given and isinstance(failure, UsageError)
    Path(sys.argv[1]).write_text(json.dumps(result))
