"""Runs a release in fresh processes: a broken kernel can crash one, and a loaded one never unloads."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hubkernels.benchmark.report import BenchReport, read_report
from hubkernels.errors import UsageError, VerifyError
from hubkernels.hub.connection import Hub
from hubkernels.hub.names import require_repo_id
from hubkernels.hub.stock_choice import judge_names
from hubkernels.progress import Progress
from hubkernels.publisher.release import Release
from hubkernels.redaction import is_secret_variable
from hubkernels.release.folder import VariantFolder
from hubkernels.release.gpu_fit import architectures_of, unserved_gpus
from hubkernels.targets.machine import this_machine

TIME_LIMIT_SECONDS = 1800
_NO_CASES = "The project has no cases, so importing the kernel is all that ran. Correct what its import does."


@dataclass(frozen=True)
class Trial:
    variant: str
    loaded: bool
    summary: str


def trusted_kernels(repo_id: str, variants: Sequence[VariantFolder], named: Sequence[str]) -> tuple[str, ...]:
    """The user's own, and those that the user has named. Any other needs a publisher that the hub trusts."""
    for name in named:
        require_repo_id(name)
    wanted = {each["repo-id"] for variant in variants for each in _dependencies(variant)}
    own = [name for name in wanted if name.partition("/")[0] == repo_id.partition("/")[0]]
    return (repo_id, *own, *named)


def try_variants(release: Release, hub: Hub, progress: Progress) -> list[Trial]:
    """Every variant that fits this machine, and not only the one that it prefers."""
    trials = []
    for variant in fitting(release.variants):
        progress.activity(f"Verifying {variant.name}")
        trials.append(try_variant(release, variant, release.golden, hub))
        progress.note(trials[-1].summary)
    return trials


def fitting(variants: Sequence[VariantFolder]) -> list[VariantFolder]:
    """Those that the stock client accepts here, by their names."""
    accepted, _ = judge_names(each.name for each in variants)
    return [each for each in variants if each.name in accepted]


def try_variant(release: Release, variant: VariantFolder, golden: Path | None, hub: Hub) -> Trial:
    """Raises VerifyError. `hub` has the kernels that it depends on."""
    machine = this_machine()
    if machine.backend == "cuda":
        unserved = unserved_gpus(variant.name, architectures_of(variant.path), machine)
        if unserved:
            return Trial(variant.name, False, f"{variant.name}: not run, as {'; '.join(unserved.values())}")
    task = {"folder": variant.path, "golden": golden, "trusted": release.trusted}
    return Trial(**_try(variant.name, hub, task, _dependencies(variant)))


def load_back(release: Release, hub: Hub, repo_id: str, commit: str, *, is_public: bool) -> Trial:
    """As a user would: with the stock client and an empty cache."""
    task = {"repo_id": repo_id, "commit": commit, "golden": release.golden, "trusted": release.trusted}
    may_need_token = not is_public or any(map(_dependencies, release.variants))
    downloads = [{"repo-id": repo_id, "revision": commit}] if may_need_token else []
    return Trial(**_try(repo_id, hub, task, downloads))


def measure(release: Release, hub: Hub, report: Path) -> BenchReport:
    """Runs the release's benchmarks, and writes their `report`."""
    hub.progress.activity("Running the benchmarks")
    task = {"folder": release.folder, "golden": release.golden, "trusted": release.trusted, "report": report}
    downloads = [each for variant in fitting(release.variants) for each in _dependencies(variant)]
    _try(release.general.name, hub, task, downloads)
    return read_report(report)


def _dependencies(variant: VariantFolder) -> list[dict[str, Any]]:
    return list(variant.metadata.document.get("kernel-depends", []))


def _try(
    subject: str, hub: Hub, task: Mapping[str, object], downloads: list[dict[str, Any]]
) -> dict[str, Any]:
    """The process that runs a kernel gets no token. Another downloads what may need one, and runs nothing."""
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as folder:
        environment = {name: value for name, value in os.environ.items() if not is_secret_variable(name)}
        environment["KERNELS_CACHE"] = f"{folder}/cache"
        if "repo_id" in task:  # Either variable would load something other than the release.
            environment.pop("LOCAL_KERNELS", None)
            environment.pop("UNSTABLE_KERNELS_ALL_LATEST", None)
        anonymous = environment | replace(hub, login=None).environment
        if downloads:
            _run(subject, {**task, "downloads": downloads}, environment | hub.environment, Path(folder))
            anonymous["HF_HUB_OFFLINE"] = "1"
        return _run(subject, task, anonymous, Path(folder))


def _run(
    subject: str, task: Mapping[str, object], environment: dict[str, str], folder: Path
) -> dict[str, Any]:
    answer = folder / "answer.json"
    answer.unlink(missing_ok=True)
    try:
        process = subprocess.run(
            [sys.executable, "-m", "hubkernels.publisher.trial_process", str(answer)],
            input=json.dumps(task, default=str).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=folder,
            timeout=None if "report" in task else TIME_LIMIT_SECONDS,  # Benchmarks may take hours.
        )
    except subprocess.TimeoutExpired as error:
        raise VerifyError(
            f"{subject} did not finish its cases in {TIME_LIMIT_SECONDS} s.",
            "Look for an endless loop, or make the cases smaller.",
        ) from error
    if process.returncode or not answer.exists():
        code = process.returncode
        ending = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        output = process.stdout.decode(errors="replace").strip().splitlines()[-10:]
        raise VerifyError(
            "\n  ".join([f"{subject} ended the process that ran it, with {ending}.", *output]),
            "`hubkernels verify` runs the same cases." if task["golden"] else _NO_CASES,
        )
    result: dict[str, Any] = json.loads(answer.read_bytes())
    if "cause" in result:
        raise (UsageError if result["is_usage"] else VerifyError)(result["cause"], result["remedy"])
    return result
