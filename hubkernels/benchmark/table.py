"""A benchmark report as tables: one for each function and pass."""

import re
from dataclasses import dataclass

from hubkernels.benchmark.report import KERNEL, BenchReport, Mean, Row

_NO_VALUE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def tables(report: BenchReport) -> list[Table]:
    return [_table(report, title, rows) for title, rows in report.groups.items()]


def markdown(report: BenchReport) -> str:
    blocks = [_escape(report.caption)]
    for table in tables(report):
        header, *rows = (" | ".join(map(_escape, row)) for row in [table.header, *table.rows])
        rule = " | ".join(["---", *["--:"] * (len(table.header) - 1)])
        blocks += [f"**{_escape(table.title)}**", "\n".join(f"| {line} |" for line in [header, rule, *rows])]
        if table.notes:
            blocks.append("\n".join(f"- {_escape(note)}" for note in table.notes))
    return "\n\n".join(blocks) + "\n"


def _table(report: BenchReport, title: str, rows: list[Row]) -> Table:
    names = [name for name in report.contenders if any(name in row.microseconds | row.notes for row in rows)]
    lines = []
    for row in rows:
        times = [_number(row.microseconds.get(name), 2) for name in names]
        speed = row.gigabytes_per_second.get(KERNEL)
        decimals = 1 if speed is not None and speed < 10 else 0
        lines.append([row.label, *times, _number(speed, decimals), _number(row.over_floor.get(KERNEL), 3)])
    if means := report.means(rows):
        cells = [_mean(means.get(name), len(rows)) for name in names]
        lines.append(["Geometric mean over the floor", *cells, "", ""])
    return Table(title, ["Shape", *names, "kernel GB/s", "kernel / floor"], lines, _notes(rows))


def _notes(rows: list[Row]) -> list[str]:
    """Each note once, with the shapes that it is about."""
    labels: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for note in row.notes.items():
            labels.setdefault(note, []).append(row.label)
    notes = []
    for (name, text), shapes in labels.items():
        where = "every shape" if len(shapes) == len(rows) > 1 else "; ".join(shapes)
        notes.append(f"{name} at {where}: {text}")
    return notes


def _mean(mean: Mean | None, rows: int) -> str:
    if mean is None:
        return _NO_VALUE
    if mean.rows < rows:
        return f"{mean.over_floor:.3f} ({mean.rows} of {rows})"
    return f"{mean.over_floor:.3f}"


def _number(value: float | None, decimals: int) -> str:
    return _NO_VALUE if value is None else f"{value:.{decimals}f}"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", " ".join(text.split()))
