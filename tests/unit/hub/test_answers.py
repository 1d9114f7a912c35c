import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.hub.answers import HistoryEntry, Refs, RemoteFile, RepoState, is_trusted
from hubkernels.hub.failures import Fault

SHA = "a" * 40
GOOD = {
    RepoState: {"sha": SHA, "private": False},
    Refs: {"branches": [{"name": "v1", "targetCommit": SHA}], "tags": []},
    HistoryEntry: {
        "id": SHA,
        "title": "Release",
        "message": "",
        "date": "2025-01-02T03:04:05.000Z",
        "authors": [{"user": "me"}],
    },
    RemoteFile: {"type": "file", "path": "a/b", "oid": SHA, "size": 1, "lfs": {"oid": "b" * 64}},
}

leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a./Z\0", max_size=4)
values = st.recursive(leaves, lambda each: st.lists(each) | st.dictionaries(st.text(), each), max_leaves=3)


def places(document):
    """Each container in a document, with each of its keys."""
    for key in document if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


@given(st.sampled_from(list(GOOD)), values, st.data())
def test_any_value_in_any_place_is_read_or_is_a_fault(kind, value, data):
    answer = copy.deepcopy(GOOD[kind])
    assert isinstance(kind.parse(answer), kind)
    container, key = data.draw(st.sampled_from(list(places(answer))))
    container[key] = value
    try:
        parsed = kind.parse(answer)
    except Fault as fault:
        assert fault.is_outage
    else:
        assert isinstance(parsed, kind | None)


@pytest.mark.parametrize("path", ["../a", "/a", "a//b", "a/./b", "a\\..\\b", "a\0", ""])
def test_a_listed_path_cannot_lead_out_of_its_folder(path):
    with pytest.raises(Fault):
        RemoteFile.parse({**GOOD[RemoteFile], "path": path})


def test_only_an_answer_about_the_organization_withdraws_its_trust():
    assert is_trusted({"trustedKernelPublisher": True}, "org")
    assert not is_trusted({"name": "Org"}, "org") and not is_trusted({"trustedKernelPublisher": "no"}, "org")
    with pytest.raises(Fault):
        is_trusted({"name": "gateway"}, "org")
