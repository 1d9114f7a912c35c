"""What a benchmark run measured, and its JSON form."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, TypeAdapter

from hubkernels.errors import UsageError, VerifyError, os_errors_as

FORMAT = 1
FLOOR, KERNEL, EAGER, COMPILE = "floor", "kernel", "eager", "compile"


@dataclass(frozen=True)
class Row:
    """One pass of one shape. A contender has a time, or a note that says why not."""

    function: str
    label: str
    timed: str
    bytes: int
    microseconds: dict[str, PositiveFloat]
    notes: dict[str, str]

    @property
    def title(self) -> str:
        return f"{self.function}, {self.timed}"

    @property
    def gigabytes_per_second(self) -> dict[str, float]:
        return {name: self.bytes / time / 1e3 for name, time in self.microseconds.items()}

    @property
    def over_floor(self) -> dict[str, float]:
        floor = self.microseconds.get(FLOOR)
        return {name: time / floor for name, time in self.microseconds.items()} if floor else {}


@dataclass(frozen=True)
class Mean:
    over_floor: float  # The geometric mean.
    rows: int  # How many rows it covers.


@dataclass(frozen=True)
class BenchReport:
    kernel: str
    variant: str
    device: str
    hardware: str
    software: str
    contenders: list[str]
    rows: Annotated[list[Row], Field(min_length=1)]  # Empty only while a run begins.

    @property
    def caption(self) -> str:
        method = "CUDA-graph replays" if self.device == "cuda" else "wall time"
        return f"{self.hardware}; {self.software}; {self.variant}. Median microseconds a call ({method})."

    @property
    def groups(self) -> dict[str, list[Row]]:
        """The rows of each function and pass, by title."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.title, []).append(row)
        return groups

    def means(self, rows: list[Row]) -> dict[str, Mean]:
        means = {}
        for name in self.contenders:
            ratios = [row.over_floor[name] for row in rows if name in row.over_floor]
            if ratios:
                means[name] = Mean(statistics.geometric_mean(ratios), len(ratios))
        return means

    def raise_for_failures(self) -> None:
        """For the kernel's own. Those of the other contenders are only noted."""
        failures = [
            f"  {row.title}, {row.label}: {row.notes[KERNEL]}" for row in self.rows if KERNEL in row.notes
        ]
        if failures:
            raise VerifyError(
                "\n".join(
                    [f"{len(failures)} of {len(self.rows)} rows have no time for the kernel:", *failures]
                ),
                "Correct the kernel, or leave those rows out with --function, --label or --pass.",
            )

    def to_json(self) -> str:
        rows = [
            asdict(row) | {"gigabytes_per_second": row.gigabytes_per_second, "over_floor": row.over_floor}
            for row in self.rows
        ]
        means = {
            title: {name: asdict(mean) for name, mean in self.means(group).items()}
            for title, group in self.groups.items()
        }
        return json.dumps(
            {"format": FORMAT, **asdict(self), "rows": rows, "geometric_means": means}, indent=2
        )


def read_report(path: Path) -> BenchReport:
    """A report that `hubkernels bench` wrote as JSON, perhaps on another machine."""
    remedy = "Write it with `hubkernels bench --output FILE.json`."
    try:
        with os_errors_as(UsageError, f"{path} cannot be read", remedy):
            content: Any = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise UsageError(
                f"{path} has format {content['format']!r}; this hubkernels reads {FORMAT}.", remedy
            )
        return TypeAdapter(BenchReport).validate_python(content)
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not a benchmark report.", remedy) from error
