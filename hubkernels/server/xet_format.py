"""Read what hf_xet uploads: xorbs, which hold compressed chunks, and a shard, which lists each file's chunks.

The formats are specified at https://huggingface.co/docs/xet. Xet's own hashes go unchecked, because the
store files the result under its SHA-256, which is what the commit asks for.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import lz4.frame

from hubkernels.server.refusal import Refusal

_RECORD = 48  # Every record of a shard.
_END_OF_FILES = b"\xff" * 32
_HAS_VERIFICATION, _HAS_SHA256 = 1 << 31, 1 << 30
_CHUNK_HEADER = 8
_CHUNK_BYTES = 128 << 10
_XORB_CHUNKS = 8192
_STORED, _LZ4, _GROUPED_LZ4 = range(3)


@dataclass(frozen=True, slots=True)
class Segment:
    xorb: str
    size: int
    chunks: range


def malformed(what: str) -> Refusal:
    return Refusal(400, f"The hub cannot read this Xet {what}.", "Set HF_HUB_DISABLE_XET=1 and try again.")


def read_shard(shard: bytes) -> list[list[Segment]]:
    """The segments of each file."""
    files: list[list[Segment]] = []
    offset = _RECORD
    try:
        while True:
            file_hash, flags, count = struct.unpack_from("<32sII8x", shard, offset)
            if file_hash == _END_OF_FILES:
                return files
            files.append([_segment(shard, offset + _RECORD * (1 + index)) for index in range(count)])
            offset += _RECORD * (
                1 + count + count * bool(flags & _HAS_VERIFICATION) + bool(flags & _HAS_SHA256)
            )
    except struct.error:
        raise malformed("shard") from None


def _segment(shard: bytes, offset: int) -> Segment:
    *words, size, start, end = struct.unpack_from("<4Q4xIII", shard, offset)
    return Segment("".join(f"{word:016x}" for word in words), size, range(start, end))


def read_chunks(xorb: BinaryIO, wanted: range) -> Iterator[bytes]:
    if wanted.stop > _XORB_CHUNKS:
        raise malformed("shard")
    for index in range(wanted.stop):
        header = xorb.read(_CHUNK_HEADER)
        stored, size = int.from_bytes(header[1:4], "little"), int.from_bytes(header[5:8], "little")
        if len(header) < _CHUNK_HEADER or header[0] != 0 or size > _CHUNK_BYTES or stored > 2 * _CHUNK_BYTES:
            raise malformed("xorb")
        if index < wanted.start:
            xorb.seek(stored, 1)
        else:
            yield _decompress(xorb.read(stored), header[4], size)


def _decompress(data: bytes, scheme: int, size: int) -> bytes:
    if scheme in (_LZ4, _GROUPED_LZ4):
        try:
            data = lz4.frame.LZ4FrameDecompressor().decompress(data, max_length=size)
        except RuntimeError:
            raise malformed("xorb") from None
    if len(data) != size or scheme not in (_STORED, _LZ4, _GROUPED_LZ4):
        raise malformed("xorb")
    return _ungroup(data) if scheme == _GROUPED_LZ4 else data


def _ungroup(grouped: bytes) -> bytes:
    """Floats compress better with the first byte of every four first, then the second, and so on."""
    data, start = bytearray(len(grouped)), 0
    for lane in range(4):
        end = start + len(range(lane, len(grouped), 4))
        data[lane::4] = grouped[start:end]
        start = end
    return bytes(data)
