import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import run_cli

from hubkernels.errors import UsageError
from hubkernels.options import words
from hubkernels.project.settings import Settings
from hubkernels.text import printable

ITEMS = st.lists(st.from_regex(r"[a-z0-9.+*-]{1,8}", fullmatch=True), min_size=1, max_size=5)


@given(ITEMS, st.sampled_from([",", ";", " ", ", ", " ;\t"]))
def test_a_list_is_the_same_repeated_or_joined(items, separator):
    assert words(separator.join(items), "archs") == words(items, "archs") == items


def test_a_patterns_brackets_stay_whole():
    assert words("*-cu12[6,8]-*,*-cpu-*", "only") == ["*-cu12[6,8]-*", "*-cpu-*"]


@pytest.mark.parametrize("value", ["", [","], 9.0, [9.0]])
def test_what_is_no_list_of_texts_is_refused(value):
    with pytest.raises(UsageError, match="`archs`"):
        words(value, "archs")


@given(st.text(st.characters()))
def test_printable_text_holds_no_control_character_and_encodes(text):
    shown = printable(text)
    assert shown.replace("\n", "").replace("\t", "").isprintable()
    assert printable(shown.encode().decode()) == shown


def test_an_error_shows_escape_codes_as_text(tmp_path):
    done = run_cli("build", tmp_path / "\x1b[2Jproject")
    assert (done.returncode, "\x1b" in done.stderr, "\\x1b[2Jproject" in done.stderr) == (3, False, True)


def test_the_first_python_runs_the_build():
    settings = Settings().override(python=["3.12,3.10", "3.12"])
    assert (str(settings.python), list(map(str, settings.more_pythons))) == ("3.12", ["3.10"])
