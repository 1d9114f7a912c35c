"""Draws docs/speed.svg from the forward times in the tables of docs/activations.md and docs/norms.md.

python benchmarks/plot_speed.py
"""

import json
from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
TABLES = {  # Each is the first table under a heading of a page.
    "gelu_and_mul, H200": ("activations.md", "### gelu_and_mul"),
    "Instance norm, H200": ("norms.md", "### Instance norm"),
    "Group norm with SiLU, H100": ("norms.md", "### Group norm with SiLU"),
}
MARKS = {"Eager": ("#e69f00", "s"), "compile": ("#009e73", "D"), "Ours": ("#0072b2", "o")}


def read_table(page, heading):
    """For each shape, the time of each contender over the floor."""
    lines = (DOCS / page).read_text(encoding="utf-8").split(f"\n{heading}\n")[1].splitlines()
    table = takewhile(bool, dropwhile(lambda line: not line.startswith("|"), lines))
    header, _, *rows, _ = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table)
    # The backward's columns repeat the names of the forward's, which come first.
    columns = {name: header.index(name) for name in MARKS if name in header}
    floor = header.index("Floor")
    return {
        f"{row[0]}  {row[1]}": {
            name: round(float(row[at]) / float(row[floor]), 2) for name, at in columns.items()
        }
        for row in rows
    }


def read_tables():
    return {title: read_table(*place) for title, place in TABLES.items()}


def draw(tables):
    figure = Figure(figsize=(7, 6.6), layout="constrained")
    panels = figure.subplots(len(tables), sharex=True)
    for panel, (title, shapes) in zip(panels, tables.items(), strict=True):
        for name in next(iter(shapes.values())):
            colour, marker = MARKS[name]
            ratios = [each[name] for each in shapes.values()]
            panel.plot(ratios, list(shapes), marker, color=colour, markersize=5, label=name)
        panel.axvline(1, color="grey", linewidth=1, zorder=1)
        panel.set_title(title, loc="left", fontweight="bold")
        panel.set(xscale="log", ylim=(len(shapes) - 0.4, -0.6))
        panel.grid(color="#eeeeee")
        panel.spines[["top", "right"]].set_visible(False)
    ticks = [1, 2, 5, 10, 20, 50, 100]
    panels[-1].set_xticks(ticks, [f"{tick}×" for tick in ticks])
    panels[-1].set_xlabel("Time of the forward over the memory floor (left is faster)")
    panels[0].legend(loc="lower right", reverse=True)
    return figure


def main():
    tables = read_tables()
    with matplotlib.rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "hubkernels"}):
        # The bytes vary with matplotlib's version, so the test compares the figures in the description.
        draw(tables).savefig(DOCS / "speed.svg", metadata={"Date": None, "Description": json.dumps(tables)})


if __name__ == "__main__":
    main()
