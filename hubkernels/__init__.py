"""Build, check, publish and load kernels for the Hugging Face Hub."""

from importlib import import_module
from typing import TYPE_CHECKING

from hubkernels.errors import HubkernelsError

__all__ = [
    "BenchReport",
    "Benchmark",
    "BuildOptions",
    "BuildResult",
    "BuiltWheel",
    "CacheEntry",
    "Case",
    "CheckReport",
    "DevelopOptions",
    "Diagnosis",
    "ExtensionOptions",
    "Gap",
    "Grant",
    "HubkernelsError",
    "MatrixOptions",
    "MirrorResult",
    "Progress",
    "PublishResult",
    "RollbackResult",
    "Selection",
    "SpaceReport",
    "SpaceResult",
    "TestResult",
    "Verification",
    "bench",
    "build",
    "build_wheel",
    "build_wheels",
    "cache_entries",
    "check",
    "create_token",
    "doctor",
    "gaps",
    "get_kernel",
    "get_local_kernel",
    "init",
    "list_tokens",
    "load_extension",
    "mirror",
    "prefetch",
    "prepare_space",
    "prune_cache",
    "publish",
    "revoke_token",
    "rollback",
    "run",
    "serve",
    "test",
    "variants",
    "verify",
]

if TYPE_CHECKING:
    from hubkernels.audit.report import CheckReport
    from hubkernels.benchmark.measuring import bench
    from hubkernels.benchmark.report import BenchReport
    from hubkernels.bridge.gaps import Gap
    from hubkernels.builder.building import BuildResult, build, prefetch, variants
    from hubkernels.checking import check
    from hubkernels.client.building import get_local_kernel
    from hubkernels.client.doctor import Diagnosis, doctor
    from hubkernels.client.load import get_kernel
    from hubkernels.golden.cases import Benchmark, Case
    from hubkernels.golden.results import Verification
    from hubkernels.golden.verification import verify
    from hubkernels.hub.mirror import MirrorResult, mirror
    from hubkernels.options import BuildOptions, DevelopOptions, ExtensionOptions, MatrixOptions
    from hubkernels.progress import Progress
    from hubkernels.project.selection import Selection
    from hubkernels.publisher.publishing import PublishResult, publish
    from hubkernels.publisher.rollback import RollbackResult, rollback
    from hubkernels.scaffold import init
    from hubkernels.server.access import create_token, list_tokens, revoke_token
    from hubkernels.server.running import serve
    from hubkernels.server.tokens import Grant
    from hubkernels.spaces.checking import SpaceReport
    from hubkernels.spaces.preparing import SpaceResult, prepare_space
    from hubkernels.testing.running import TestResult, test
    from hubkernels.toolchain.cache import CacheEntry, cache_entries, prune_cache
    from hubkernels.wheel.batch import build_wheels
    from hubkernels.wheel.building import BuiltWheel, build_wheel
    from hubkernels.wheel.gaps import gaps
    from hubkernels.wheel.loading import load_extension
    from hubkernels.wheel.running import run
else:
    # Each name is imported on first use, so that loading a kernel pays for no build or server dependency.
    # Type checkers must not see `__getattr__`, or they would accept every misspelt name.
    _EXPORTS = {
        "audit.report": ["CheckReport"],
        "benchmark.measuring": ["bench"],
        "benchmark.report": ["BenchReport"],
        "bridge.gaps": ["Gap"],
        "builder.building": ["BuildResult", "build", "prefetch", "variants"],
        "checking": ["check"],
        "client.doctor": ["Diagnosis", "doctor"],
        "client.load": ["get_kernel"],
        "client.building": ["get_local_kernel"],
        "golden.cases": ["Benchmark", "Case"],
        "golden.results": ["Verification"],
        "golden.verification": ["verify"],
        "hub.mirror": ["MirrorResult", "mirror"],
        "options": ["BuildOptions", "DevelopOptions", "ExtensionOptions", "MatrixOptions"],
        "progress": ["Progress"],
        "project.selection": ["Selection"],
        "publisher.publishing": ["PublishResult", "publish"],
        "publisher.rollback": ["RollbackResult", "rollback"],
        "scaffold": ["init"],
        "server.access": ["create_token", "list_tokens", "revoke_token"],
        "server.running": ["serve"],
        "server.tokens": ["Grant"],
        "spaces.checking": ["SpaceReport"],
        "spaces.preparing": ["SpaceResult", "prepare_space"],
        "testing.running": ["TestResult", "test"],
        "toolchain.cache": ["CacheEntry", "cache_entries", "prune_cache"],
        "wheel.batch": ["build_wheels"],
        "wheel.building": ["BuiltWheel", "build_wheel"],
        "wheel.gaps": ["gaps"],
        "wheel.loading": ["load_extension"],
        "wheel.running": ["run"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"hubkernels.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
