"""Times calls with cold caches. The contenders take turns, so that a drifting clock slows them all alike.

Each contender is a list of calls, one for every copy of the inputs.
"""

import math
import platform
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import torch

Calls = Sequence[Callable[[], Any]]

ROTATION_BYTES = 256 << 20  # More than any cache holds.
MOST_COPIES = 5000  # Inputs under 54 kB do not reach ROTATION_BYTES; launches bound their time, not memory.
ROUNDS = 15


def copies_for(input_bytes: int) -> int:
    return min(math.ceil(ROTATION_BYTES / max(input_bytes, 1)), MOST_COPIES)


class CudaTimer:
    """Replays a CUDA graph of each contender's calls, so that Python's overhead does not count."""

    _FEWEST_CALLS = 8  # In a graph, to spread the cost of launching it.

    def __init__(self) -> None:
        self.hardware = torch.cuda.get_device_name()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._graphs: dict[str, tuple[torch.cuda.CUDAGraph, Calls]] = {}

    def session(self) -> AbstractContextManager[None]:
        """A backward runs on the stream of its forward, so everything happens on the one that is captured."""
        return torch.cuda.stream(self._stream)

    def add(self, name: str, calls: Calls) -> None:
        for _ in range(2):  # Compiling and tuning cannot be captured.
            calls[0]()
        calls = list(calls) * math.ceil(self._FEWEST_CALLS / len(calls))
        graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with torch.cuda.graph(graph, stream=self._stream):
                for call in calls:
                    call()
        if any("Graph is empty" in str(warning.message) for warning in caught):
            raise RuntimeError("it launches nothing on the current stream")
        self._graphs[name] = graph, calls  # The calls keep alive the tensors that the graph reads.

    def measure(self) -> dict[str, float]:
        """Median microseconds a call, for all that was added since the last time."""
        graphs, self._graphs = self._graphs, {}
        for graph, _ in graphs.values():  # The first replay uploads a graph.
            graph.replay()
        # Nothing waits in between: the next graph is queued while this one runs.
        marks = [self._mark()]
        for _ in range(ROUNDS):
            for graph, _ in graphs.values():
                graph.replay()
                marks.append(self._mark())
        self._stream.synchronize()
        milliseconds = [start.elapsed_time(end) for start, end in pairwise(marks)]
        return {
            name: statistics.median(milliseconds[turn :: len(graphs)]) * 1e3 / len(calls)
            for turn, (name, (_, calls)) in enumerate(graphs.items())
        }

    def _mark(self) -> Any:
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record(self._stream)
        return event


class CpuTimer:
    """Wall time of batches of calls."""

    _BATCH_SECONDS = 0.005
    _ENOUGH_SECONDS, _FEWEST_ROUNDS = 5, 3  # Large shapes stop early.
    session = nullcontext

    def __init__(self) -> None:
        self.hardware = f"{_processor()}, {torch.get_num_threads()} threads"
        self._batches: dict[str, tuple[Calls, int]] = {}

    def add(self, name: str, calls: Calls) -> None:
        calls[0]()
        start = time.perf_counter()
        calls[-1]()
        self._batches[name] = calls, math.ceil(self._BATCH_SECONDS / (time.perf_counter() - start))

    def measure(self) -> dict[str, float]:
        batches, self._batches = self._batches, {}
        samples: dict[str, list[float]] = {name: [] for name in batches}
        turns = count()  # Shared, so that no contender reads the copy that another has just cached.
        deadline = time.perf_counter() + self._ENOUGH_SECONDS
        for done in range(ROUNDS):
            if done >= self._FEWEST_ROUNDS and time.perf_counter() > deadline:
                break
            for name, (calls, size) in batches.items():
                batch = [calls[next(turns) % len(calls)] for _ in range(size)]
                start = time.perf_counter()
                for call in batch:
                    call()
                samples[name].append((time.perf_counter() - start) * 1e6 / size)
        return {name: statistics.median(times) for name, times in samples.items()}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
