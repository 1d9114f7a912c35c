"""The comment that `space` leaves on a line means the same source as the line did."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import write_files
from support.spaces import write_space

from hubkernels.errors import UsageError
from hubkernels.spaces.checkout import read_checkout
from hubkernels.spaces.comments import read_recipe, read_source
from hubkernels.spaces.lines import write_wheel_line
from hubkernels.spaces.plan import Task
from hubkernels.spaces.recipe import FLAGS, Recipe
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.survey import Package

URLS = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "op @ ", "op[a,b]@"]),
    st.sampled_from(
        ["git+https://h", "git+ssh://git@h", "git+https://me:${LOGIN}@h", "https://h:81/${LOGIN}"]
    ),
    st.sampled_from(["/a/op.git@v1", "/op.zip", "/op.zip?id=12", "/a;b.zip?ref=v1", "/my%20op.tar.gz"]),
    st.sampled_from(["", "#subdirectory=a/b", "#egg=op", "#sha256=ab"]),
)
FOLDERS = ["./baker", "./my baker[a]", ".", "sub/op", "file:baker", "baker.tar.gz"]
EDITABLE = ["-e baker", "-e baker[a]", "-e 'my baker'", "--editable=sub/op", "-e git+https://h/op#egg=op"]
NAMES = st.builds(
    "{}{}".format,
    st.sampled_from(["op", "My_Op[a]", "baker[a]"]),
    st.sampled_from(["", "==1.0", " >= 1, <2"]),
)
LINES = st.one_of(
    st.sampled_from(EDITABLE),
    st.builds(
        "{}{}{}".format,
        st.one_of(URLS, NAMES, st.sampled_from(FOLDERS)),
        st.sampled_from(["", " ; os_name == 'posix'"]),
        st.sampled_from(["", " --hash=sha256:aa", " \\\n  --hash sha256:aa --hash=sha512:bb"]),
    ),
)
WHEEL = "https://h/op/key/op-1-py3-none-any.whl#sha256=cd"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGIN", "made-up-login")
        yield write_files(tmp_path_factory.mktemp("space"), {"baker/setup.py": "", "my baker/setup.py": ""})


def rewritten(space, action, source, recipe=None):
    """The one line of the file, after `space` has done that to it."""
    checkout = read_checkout(space, ["LOGIN"])
    rewrite, (line,) = Rewrite(checkout), checkout.requirements.lines
    task = Task(
        Package("", line.wanted, line),
        replace(source, name="op"),
        action,
        url=WHEEL,
        recipe=recipe or Recipe(),
    )
    write_wheel_line(rewrite, task)
    rewrite.write()
    assert "made-up-login" not in (space / "requirements.txt").read_text()
    return read_checkout(space, ["LOGIN"]).requirements.lines[0]


def meaning(wanted):
    clauses = {str(each) for each in wanted.specifier} - {">=0"}
    return replace(wanted, written="", specifier=None, marker=None), clauses


@given(LINES, st.sampled_from(["", "  # See https://h/watch?id=12&v=abc # and more"]))
def test_the_next_run_reads_the_same_source_and_can_put_it_back(space, text, comment):
    (first,) = read_checkout(write_space(space, text + comment), ["LOGIN"]).requirements.lines
    line = rewritten(space, "build", first.wanted)
    source = read_source(line.comment, space, ["LOGIN"])
    assert meaning(source) == meaning(first.wanted)

    restored = rewritten(space, "restore", source)
    assert meaning(restored.wanted) == meaning(first.wanted)
    assert (restored.wanted.marker, restored.comment) == (first.wanted.marker, first.comment)


@pytest.mark.parametrize(
    ("comment", "kind"), [("baker", "path"), ("baker[a]", "path"), ("my baker", "path"), ("other", "index")]
)
def test_an_editable_folder_that_was_recorded_with_no_flag_is_still_the_folder(space, comment, kind):
    assert read_source(f"hubkernels: {comment}", space, ()).kind == kind


def test_an_unknown_user_in_a_path_is_a_folders_name(space, monkeypatch):
    monkeypatch.chdir(space)
    values = {"patch": ["~no-such-user/fix.patch"]}
    assert Recipe().kept_with(Recipe(values), space).values == values


VALUES = st.lists(st.text("-=' \"\\#;$aC/é", min_size=1, max_size=6), min_size=1, max_size=2)


@given(LINES, st.dictionaries(st.sampled_from(sorted(set(FLAGS) - {"include", "patch"})), VALUES, min_size=1))
def test_a_line_keeps_any_options_or_refuses_them(space, text, values):
    (first,) = read_checkout(write_space(space, f"{text}  # Mine"), ["LOGIN"]).requirements.lines
    if any(" #" in each for option in values.values() for each in option):
        with pytest.raises(UsageError, match="cannot keep these options"):
            Recipe().kept_with(Recipe(values), space)
        return
    line = rewritten(space, "build", first.wanted, Recipe().kept_with(Recipe(values), space))
    assert read_recipe(line, space).values == values
    assert meaning(read_source(line.comment, space, ["LOGIN"])) == meaning(first.wanted)
    assert line.comment.endswith("  # Mine")
