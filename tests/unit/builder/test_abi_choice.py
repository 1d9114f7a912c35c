import pytest
from support.projects import CPU, write_files, write_project

from hubkernels import bridge
from hubkernels.builder.plan import plan
from hubkernels.project.project import load_project
from hubkernels.project.selection import select
from hubkernels.project.sources import SourceTree, source_files


def planned(root, **options):
    project = load_project(root).override(**options)
    tree = SourceTree(project)
    return tree, [plan(tree, target) for target in select(project.manifest, project.settings).targets]


@pytest.mark.parametrize(
    ("bounds", "options", "expected"),
    [
        ("", {"abi": "stable"}, ["torch-stable-abi210"]),
        ("", {}, ["torch-stable-abi210"]),
        ("", {"abi": "aten", "torch": "2.9,2.13"}, ["torch29-cxx11", "torch213-cxx11"]),
        ("", {"only": "*-cpu-*"}, ["torch-stable-abi210"]),
        ("", {"only": "torch213-*"}, ["torch213-cxx11"]),
        ("", {"only": "torch29-*,*-stable-*"}, ["torch-stable-abi210", "torch29-cxx11"]),
        ("", {"abi": "stable", "torch": "2.9"}, []),
        ("", {"abi": "auto", "torch": "2.9,2.13"}, ["torch29-cxx11", "torch-stable-abi210"]),
        ('minver = "2.12"', {"abi": "stable"}, ["torch-stable-abi212"]),
        ('stable-abi = "2.9"', {"abi": "stable"}, ["torch-stable-abi29"]),
    ],
)
def test_the_variants_of_each_abi(tmp_path, bounds, options, expected):
    _, plans = planned(write_project(tmp_path, torch=bounds), **options)
    assert [each.target.variant.name.removesuffix("-cpu-x86_64-linux") for each in plans] == expected


def test_the_id_follows_the_bridge(tmp_path, monkeypatch):
    _, (before,) = planned(write_project(tmp_path, torch=""), abi="stable")
    monkeypatch.setattr(bridge, "digest", lambda: "another")
    _, (after,) = planned(tmp_path, abi="stable")
    assert (after.target.variant.name, after.id != before.id) == (CPU, True)


def test_a_copy_of_the_source_builds_as_the_project_does(tmp_path):
    root = write_project(tmp_path / "op", torch="")
    assert "pyproject.toml" not in source_files(load_project(root))
    assert b'abi = "aten"' in source_files(load_project(root).override(abi="aten"))["pyproject.toml"]
    table = """[tool.hubkernels]\nabi = "stable"\njobs = 3\nlink-flags = ['-Wl,-z,"now"']\n"""
    project = load_project(write_files(root, {"pyproject.toml": table}))
    files = {name: content.decode() for name, content in source_files(project).items()}
    copy = load_project(write_files(tmp_path / "copy", files))
    assert (copy.settings.abi, copy.settings.jobs) == ("auto", None)
    assert SourceTree(copy).fingerprint == SourceTree(project).fingerprint
