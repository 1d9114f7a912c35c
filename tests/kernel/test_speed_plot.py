"""The plot in the docs shows the figures of their tables."""

import json
import runpy
from xml.etree import ElementTree

from support.checkout import ROOT


def test_the_committed_plot_is_current():
    tables = runpy.run_path(str(ROOT / "benchmarks" / "plot_speed.py"))["read_tables"]()
    drawn = ElementTree.parse(ROOT / "docs" / "speed.svg").findtext(".//{*}description")
    assert [len(shapes) for shapes in tables.values()] == [10, 10, 10]
    assert json.loads(drawn) == tables, "run python benchmarks/plot_speed.py"
