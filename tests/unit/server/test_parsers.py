import io
import os
import struct
from contextlib import suppress

import lz4.frame
import pytest
from huggingface_hub.utils import validate_repo_id
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.server.committing import split_lines
from hubkernels.server.names import check_path, check_ref, check_repo
from hubkernels.server.refusal import Refusal
from hubkernels.server.xet_format import Segment, read_chunks, read_shard


def chunk(data, scheme):
    grouped = b"".join(data[lane::4] for lane in range(4)) if scheme == 2 else data
    stored = lz4.frame.compress(grouped) if scheme else grouped
    return struct.pack("<II", len(stored) << 8, len(data) << 8 | scheme) + stored


@given(st.lists(st.text("a \r\n", max_size=6).map(str.encode)))
def test_lines_do_not_depend_on_where_chunks_end(chunks):
    expected = [line.strip() for line in b"".join(chunks).split(b"\n") if line.strip()]
    assert [line.strip() for line in split_lines(chunks, 1000)] == expected


@given(st.text("a./\\\0", max_size=8))
def test_an_accepted_path_stays_inside_a_folder(path):
    with suppress(Refusal):
        assert os.path.normpath(f"/folder/{check_path(path)}") == f"/folder/{path}"
        assert not set(path) & {"\\", "\0"}


@given(st.text("a_.-é\n", max_size=5))
def test_an_accepted_repo_name_is_one_that_clients_accept(name):
    with suppress(Refusal):
        assert validate_repo_id(check_repo(f"org/{name}")) is None


@pytest.mark.parametrize("name", ["", "a..b", "a/", "/a", "refs/pr/1", "a b", "a\n", "f" * 40, "a" * 201])
def test_bad_ref_names(name):
    with pytest.raises(Refusal):
        check_ref(name)


@given(st.lists(st.tuples(st.binary(min_size=1), st.integers(0, 2))), st.integers(0, 3))
def test_chunks_decompress_from_any_start(chunks, start):
    xorb = io.BytesIO(b"".join(chunk(*each) for each in chunks))
    assert list(read_chunks(xorb, range(start, len(chunks)))) == [data for data, _ in chunks[start:]]


@given(st.integers(0, 40), st.binary(max_size=4))
def test_a_damaged_xorb_is_refused_or_bounded(place, damage):
    xorb = chunk(bytes(100_000), 1)
    with suppress(Refusal):
        (data,) = read_chunks(io.BytesIO(xorb[:place] + damage + xorb[place + 1 :]), range(1))
        assert len(data) <= 128 << 10


def test_a_shard_lists_segments_and_must_be_whole():
    file = (
        struct.pack("<32sII8x", b"", 3 << 30, 1) + struct.pack("<4Q4xIII", 1, 2, 3, 4, 99, 5, 7) + bytes(96)
    )
    shard = bytes(48) + file + b"\xff" * 32 + bytes(16)
    assert read_shard(shard) == [[Segment("".join(f"{n:016}" for n in (1, 2, 3, 4)), 99, range(5, 7))]]
    for size in range(len(shard)):
        with pytest.raises(Refusal):
            read_shard(shard[:size])
