"""Runs a release in fresh processes: a broken kernel can crash one, and a loaded one never unloads."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from hubkernels.benchmark.report import BenchReport, read_report
from hubkernels.client.choice import GpuCheck
from hubkernels.errors import HubkernelsError, UsageError, VerifyError
from hubkernels.fresh_process import Crash, call
from hubkernels.hub.connection import Hub
from hubkernels.hub.names import require_repo_id
from hubkernels.hub.stock_choice import judge_names
from hubkernels.publisher.release import Release
from hubkernels.redaction import is_secret_variable
from hubkernels.release.folder import VariantFolder
from hubkernels.targets.machine import this_machine

TIME_LIMIT_SECONDS = 1800
_JOBS = "hubkernels.publisher.trial_process"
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
    wanted = {name for variant in variants for name in variant.metadata.kernel_depends}
    own = [name for name in wanted if name.partition("/")[0] == repo_id.partition("/")[0]]
    return (repo_id, *own, *named)


def try_variants(release: Release, hub: Hub) -> list[Trial]:
    """Every variant that fits this machine, and not only the one that it prefers."""
    trials = []
    for variant in fitting(release.variants):
        hub.progress.activity(f"Verifying {variant.name}")
        trials.append(try_variant(release, variant, release.golden, hub))
        hub.progress.note(trials[-1].summary)
    return trials


def fitting(variants: Sequence[VariantFolder]) -> list[VariantFolder]:
    """Those that the stock client accepts here, by their names."""
    accepted, _ = judge_names(each.name for each in variants)
    return [each for each in variants if each.name in accepted]


def try_variant(release: Release, variant: VariantFolder, golden: Path | None, hub: Hub) -> Trial:
    """Raises VerifyError. `hub` has the kernels that it depends on."""
    if unserved := GpuCheck(this_machine()).unserved(variant.path):
        return Trial(variant.name, False, f"{variant.name}: not run, as {'; '.join(unserved.values())}")
    return Trial(
        *_try(release, hub, _dependencies(variant), variant.name, "try_folder", variant.path, golden)
    )


def load_back(release: Release, hub: Hub, repo_id: str, commit: str, *, is_public: bool) -> Trial:
    """As a user would: with the stock client and an empty cache."""
    may_need_token = not is_public or any(map(_dependencies, release.variants))
    itself = {"repo-id": repo_id, "revision": commit, "golden": release.golden}
    downloads = [itself] if may_need_token else []
    return Trial(*_try(release, hub, downloads, repo_id, "try_release", repo_id, commit, release.golden))


def measure(release: Release, hub: Hub, report: Path) -> BenchReport:
    """Runs the release's benchmarks, and writes their `report`."""
    hub.progress.activity("Running the benchmarks")
    downloads = [each for variant in fitting(release.variants) for each in _dependencies(variant)]
    _try(release, hub, downloads, release.general.name, "measure", release.folder, report)
    return read_report(report)


def _dependencies(variant: VariantFolder) -> list[dict[str, Any]]:
    return list(variant.metadata.document.get("kernel-depends", []))


def _try(
    release: Release, hub: Hub, downloads: Sequence[object], subject: str, job: str, *given: object
) -> Any:
    """Calls the function `job` of trial_process.py.

    The process that runs a kernel gets no token. Another downloads what may need one, and runs nothing.
    """
    environment = {name: value for name, value in os.environ.items() if not is_secret_variable(name)}
    if job == "try_release":  # Either variable would load something other than the release.
        environment.pop("LOCAL_KERNELS", None)
        environment.pop("UNSTABLE_KERNELS_ALL_LATEST", None)
    seconds = None if job == "measure" else TIME_LIMIT_SECONDS  # Benchmarks may take hours.
    try:
        with tempfile.TemporaryDirectory(prefix="hubkernels-") as cache:
            environment["KERNELS_CACHE"] = cache
            anonymous = environment | replace(hub, login=None).environment
            if downloads:
                with_token = environment | hub.environment
                call(f"{_JOBS}:download", downloads, release.trusted, seconds=seconds, env=with_token)
                anonymous["HF_HUB_OFFLINE"] = "1"
            return call(f"{_JOBS}:{job}", *given, seconds=seconds, env=anonymous)
    except TimeoutExpired as error:
        raise VerifyError(
            f"{subject} did not finish its cases in {TIME_LIMIT_SECONDS} s.",
            "Look for an endless loop, or make the cases smaller.",
        ) from error
    except Crash as crash:
        remedy = "`hubkernels verify` runs the same cases." if release.golden else _NO_CASES
        raise VerifyError(f"{subject} ended the process that ran it, with {crash}", remedy) from None
    except HubkernelsError as error:
        is_usage = job == "measure" and isinstance(error, UsageError)
        raise (UsageError if is_usage else VerifyError)(error.cause, error.remedy) from None
