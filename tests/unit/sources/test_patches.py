import pytest
from support.projects import snapshot, write_files
from support.sources import commit

from hubkernels.errors import UsageError
from hubkernels.sources.package import open_source
from hubkernels.sources.patches import apply_patches


def diff(name, prefixes=("a/", "b/"), old="old"):
    return f"--- {prefixes[0]}{name}\n+++ {prefixes[1]}{name}\n@@ -1,2 +1,2 @@\n first\n-{old}\n+new\n"


def patched(tmp_path, text, line_end="\n"):
    files = dict.fromkeys(
        ("csrc/deep/a.cu", "python/b.cpp", "python/setup.py"), f"first{line_end}old{line_end}"
    )
    commit(tmp_path / "repo", files)
    before = snapshot(tmp_path / "repo")
    source = open_source(tmp_path / "repo/python")
    copy = source.stage(tmp_path / "copy")
    patch = write_files(tmp_path, {"fix.patch": ""}) / "fix.patch"
    patch.write_bytes(text.encode())
    try:
        apply_patches([patch], copy, source.top_of_copy(copy))
    finally:
        assert snapshot(tmp_path / "repo") == before
    return [name for name in files if "new" in (copy.parent / name).read_text()]


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        (diff("csrc/deep/a.cu") + diff("python/b.cpp"), ["csrc/deep/a.cu", "python/b.cpp"]),
        ("diff --git a/b.cpp b/b.cpp\n" + diff("b.cpp"), ["python/b.cpp"]),
        (diff("csrc/deep/a.cu", ("", "")), ["csrc/deep/a.cu"]),
        ("\ufeff" + diff("b.cpp").replace("\n", "\r\n"), ["python/b.cpp"]),
    ],
)
def test_a_patch_changes_the_copy_and_never_the_original(tmp_path, text, changed):
    assert patched(tmp_path, text) == changed


def test_source_files_are_patched_in_the_copy_too(tmp_path):
    text = "first\nold\n"
    files = {"ops/a.cu": "PYBIND11_MODULE(a, m) {}", "ops/a.h": text, "fix.patch": diff("a.h")}
    source = open_source(write_files(tmp_path, files) / "ops/a.cu")
    copy = source.stage(tmp_path / "copy")
    apply_patches([tmp_path / "fix.patch"], copy, source.top_of_copy(copy))
    assert (copy / "origin/a.h").read_text() == "first\nnew\n"
    assert (tmp_path / "ops/a.h").read_text() == text


def test_a_source_with_windows_line_ends_takes_a_patch(tmp_path):
    assert patched(tmp_path, diff("b.cpp"), "\r\n") == ["python/b.cpp"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (diff("b.cpp", old="other"), r"b\.cpp: patch does not apply"),
        (diff("c.cpp"), "No such file"),
        ("", "No valid"),
    ],
)
def test_one_that_does_not_apply_is_refused(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        patched(tmp_path, text)
