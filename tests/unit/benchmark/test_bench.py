import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from support.python_kernel import write_project

import hubkernels
from hubkernels.benchmark import timing
from hubkernels.benchmark.files import ReportFiles
from hubkernels.benchmark.measuring import bench
from hubkernels.benchmark.plot import plot
from hubkernels.benchmark.report import BenchReport, Row, read_report
from hubkernels.benchmark.table import markdown
from hubkernels.errors import ProjectError, UsageError, VerifyError
from hubkernels.golden.loading import Kernel

KERNEL = "seen = set()\ndef wave(x, scale):\n    seen.add(x.data_ptr())\n    return x.sin() * scale"
CASES = """
    def benchmarks():
        for rows in 4, 8:
            yield Benchmark(
                "wave",
                f"{rows} × 64",
                lambda device: (torch.randn(rows, 64, device=device),),
                lambda x, scale: x.sin() * scale,
                torch.clone,
                torch.add,
                passes=("forward", "backward", "forward+backward"),
                kwargs={"scale": 3},
            )
"""
REPORT = BenchReport(
    "tiny-op",
    "torch-cuda",
    "cuda",
    "NVIDIA H100",
    "torch 2.11",
    ["floor", "kernel", "eager", "compile"],
    [
        Row("f", "a|<b>$^$", "forward", 8000, {"floor": 1, "kernel": 2, "eager": 3}, {}),
        Row("f", "large", "forward", 8000, {"floor": 1, "kernel": 8}, {"eager": "refuses"}),
    ],
)


@pytest.fixture(autouse=True)
def small_rotation(monkeypatch):
    monkeypatch.setattr(timing, "ROTATION_BYTES", 8192)
    monkeypatch.setattr(timing, "ROUNDS", 2)


@pytest.fixture
def project(tmp_path, device):
    return write_project(tmp_path / "ours", KERNEL, CASES, backend=device)


def test_every_pass_of_every_shape_is_timed_on_rotating_inputs(project, device):
    sizes = []
    report = bench(
        project, device=device, compile_budget=0, after_row=lambda so_far: sizes.append(len(so_far.rows))
    )
    assert sizes == [1, 2, 3, 4, 5, 6]
    assert [row.bytes // 1024 for row in report.rows] == [2, 3, 5, 4, 6, 10]
    assert all(
        (set(row.microseconds), row.notes) == ({"floor", "kernel", "eager"}, {}) for row in report.rows
    )
    assert len(Kernel.load(project).module.seen) >= 8
    report.raise_for_failures()


def test_filters_take_commas(tmp_path):
    project = write_project(tmp_path, KERNEL, CASES)
    report = hubkernels.bench(project, compile_budget=0, passes=["forward,backward"], labels="8 ")
    assert [(row.label, row.timed) for row in report.rows] == [
        ("8 × 64", "forward"),
        ("8 × 64", "backward"),
    ]
    files = ReportFiles([tmp_path / name for name in ("a.md", "a.json", "a.svg")])
    files.write_text(report)
    files.write_plots(report)
    assert read_report(tmp_path / "a.json") == report


def test_filters(project, device):
    report = bench(
        project, device=device, compile_budget=0, functions=["wa*"], labels=["8 x"], passes=["backward"]
    )
    assert [(row.label, row.timed) for row in report.rows] == [("8 × 64", "backward")]
    with pytest.raises(UsageError, match="wave: 4 × 64"):
        bench(project, device=device, compile_budget=0, functions=["other"])


def test_results_are_checked_before_they_are_timed(tmp_path, monkeypatch):
    project = write_project(
        tmp_path / "ours", KERNEL.replace("x.sin()", "(x + (x.sin() - x).detach())"), CASES
    )
    write_project(tmp_path / "wrong", KERNEL.replace("sin", "cos"))
    write_project(tmp_path / "eager", "")
    monkeypatch.chdir(tmp_path)
    report = bench(project, against=["wrong", "eager"], compile_budget=0, labels=["4 x 64"])
    forward, backward, _ = report.rows
    assert set(forward.microseconds) == {"floor", "kernel", "eager"}
    assert forward.notes["wrong"].startswith("result 0 is wrong")
    assert forward.notes["./eager"].startswith("AttributeError")
    assert backward.notes["kernel"].startswith("the gradient of input 0 is wrong")
    assert "kernel" not in backward.microseconds
    with pytest.raises(VerifyError, match="2 of 3 rows"):
        report.raise_for_failures()


def test_a_function_that_fills_an_argument_is_checked_too(tmp_path):
    cases = """
        def benchmarks():
            def eager(x):
                x.relu_()
            for name in "right", "wrong":
                yield Benchmark(name, "8", lambda device: (torch.arange(-4.0, 4),), eager)
    """
    right, wrong = bench(
        write_project(tmp_path, "right, wrong = torch.relu_, torch.relu", cases), compile_budget=0
    ).rows
    assert (set(right.microseconds), set(wrong.notes)) == ({"kernel", "eager"}, {"kernel"})


def test_a_failing_or_slow_compile_costs_only_its_cells(tmp_path, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("no compiler\nand pages more")

    monkeypatch.setattr(torch, "compile", broken)
    first, second = bench(
        write_project(tmp_path, KERNEL, CASES), compile_budget=1e-9, passes=["forward"]
    ).rows
    assert first.notes == {"compile": "RuntimeError: no compiler"}
    assert "--compile-budget" in second.notes["compile"]
    assert "kernel" in first.microseconds.keys() & second.microseconds.keys()


def test_a_compiled_backward_can_be_repeated(project, device, monkeypatch):
    if device == "cpu":  # Inductor would call the system's compiler.
        real = torch.compile
        monkeypatch.setattr(torch, "compile", lambda f, **options: real(f, backend="aot_eager", **options))
    rows = bench(project, device=device, labels=["4 x 64"]).rows
    assert [(row.notes, "compile" in row.microseconds) for row in rows] == [({}, True)] * 3


def test_broken_inputs_are_blamed_on_their_file(tmp_path):
    with pytest.raises(ProjectError, match=r"tiny.py:\d+: wave, forward, 4 × 64: AttributeError"):
        bench(write_project(tmp_path, KERNEL, CASES.replace("randn", "gone")), compile_budget=0)


def test_the_table_has_speeds_means_and_notes_and_keeps_labels_as_text():
    lines = markdown(REPORT).splitlines()
    assert lines[0].startswith("NVIDIA H100; torch 2.11")
    assert r"| a\|\<b\>\$^\$ | 1.00 | 2.00 | 3.00 | 4.0 | 2.000 |" in lines
    assert "| Geometric mean over the floor | 1.000 | 4.000 | 3.000 (1 of 2) |  |  |" in lines
    assert lines[-1] == "- eager at large: refuses"


def test_files_of_every_format(tmp_path):
    files = ReportFiles([tmp_path / f"out.{suffix}" for suffix in ("json", "md", "svg", "png")])
    files.write_text(REPORT)
    files.write_plots(REPORT)
    assert read_report(tmp_path / "out.json") == REPORT
    assert json.loads((tmp_path / "out.json").read_text())["rows"][0]["gigabytes_per_second"]["kernel"] == 4
    assert (tmp_path / "out.svg").read_bytes() == plot(REPORT, "svg")
    assert ElementTree.parse(tmp_path / "out.svg").getroot().tag.endswith("svg")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    for bad in "out.txt", "gone/out.json":
        with pytest.raises(UsageError):
            ReportFiles([tmp_path / bad])


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"format": 1}',
        REPORT.to_json().replace('"format": 1', '"format": 2'),
        replace(REPORT, rows=[]).to_json(),
    ],
    ids=len,
)
def test_a_bad_report_is_refused(tmp_path, content):
    (tmp_path / "report.json").write_text(content)
    with pytest.raises(UsageError, match="bench --output"):
        read_report(tmp_path / "report.json")
