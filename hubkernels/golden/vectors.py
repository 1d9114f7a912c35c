"""golden.safetensors: flat tensors, and one JSON index that arranges them into calls.

The index is the only metadata key, because safetensors writes several in a random order.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from hubkernels.errors import HOW_TO_UPGRADE, VerifyError
from hubkernels.golden.case_files import describe_error
from hubkernels.golden.tensors import buffer_key, buffer_of, dtype_name

FORMAT = 1
_INDEX_KEY = "hubkernels.golden"


@dataclass(frozen=True, eq=False)
class Vector:
    """One call and all that it must do. Integer keys are positions among the tensors of args and kwargs."""

    function: str
    label: str
    devices: list[str]
    rtol: float | None
    atol: float | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Tensor]
    result_dtypes: list[list[torch.dtype]]  # The types that each result may have; any, if empty.
    buffers: dict[int, Tensor]  # The memory behind each argument that the call writes to, afterwards.
    grad_outputs: dict[int, Tensor]  # By position among the results.
    grads: dict[int, Tensor]


def dump_vectors(vectors: list[Vector]) -> bytes:
    tensors: dict[str, Tensor] = {}
    entries = [_encode_entry(tensors, vars(vector)) for vector in vectors]
    index = json.dumps({"format": FORMAT, "vectors": entries}, separators=(",", ":"))
    return safetensors.torch.save(tensors, metadata={_INDEX_KEY: index})


def call_key(vector: Vector) -> str:
    """Equal for vectors that call one function with the same arguments, bit for bit."""
    call = {"function": vector.function, "args": vector.args, "kwargs": vector.kwargs}
    return json.dumps(_encode_entry({}, call))


def load_vectors(golden: Path | bytes) -> list[Vector]:
    """Reads data only: nothing in the file is run."""
    name = golden if isinstance(golden, Path) else "The golden vectors"
    try:
        data = golden.read_bytes() if isinstance(golden, Path) else golden
        tensors = safetensors.torch.load(data)
        # safetensors gives the metadata only of a file. The header follows its own length, in eight bytes.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        index = json.loads(header["__metadata__"][_INDEX_KEY])
        if index["format"] != FORMAT:
            raise VerifyError(
                f"{name}: format {index['format']!r} is not format {FORMAT}, which this hubkernels reads.",
                HOW_TO_UPGRADE,
            )
        return [_decode_vector(tensors, entry) for entry in index["vectors"]]
    except VerifyError:
        raise
    except Exception as error:  # From safetensors, json or torch, for any part that is not as written.
        raise VerifyError(
            f"{name} cannot be read as golden vectors ({describe_error(error)}).",
            "Download or publish the release again.",
        ) from error


def _encode_entry(tensors: dict[str, Tensor], fields: dict[str, Any]) -> dict[str, Any]:
    """Writes one vector. JSON's own values stand for themselves, and the rest as {kind: content}."""
    memory: dict[tuple[int, torch.dtype], str] = {}  # The name of each buffer in `tensors`.

    def place_of(tensor: Tensor) -> int:
        """The position of its buffer in this vector's memory. Views that overlap share one."""
        key = buffer_key(tensor)
        if key not in memory:
            buffer = buffer_of(tensor).clone()
            # Named by content, so that an input which many cases share is stored once.
            content = hashlib.sha256(buffer.view(torch.uint8).numpy().tobytes()).hexdigest()[:16]
            memory[key] = f"{dtype_name(buffer.dtype)}.{content}"
            tensors[memory[key]] = buffer
        return list(memory).index(key)

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            return {"view": [place_of(value), value.shape, value.stride(), value.storage_offset()]}
        if isinstance(value, torch.dtype):
            return {"dtype": dtype_name(value)}
        if isinstance(value, Mapping):
            return {"dict": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        return value

    encoded = {name: encode(value) for name, value in fields.items()}
    return {"fields": encoded, "memory": list(memory.values())}


def _decode_vector(tensors: dict[str, Tensor], entry: dict[str, Any]) -> Vector:
    memory = [tensors[name].clone() for name in entry["memory"]]

    def decode(value: Any) -> Any:
        match value:
            case {"view": [place, shape, stride, offset]}:
                return memory[place].as_strided(shape, stride, offset)
            case {"dtype": name} if isinstance(dtype := vars(torch).get(name), torch.dtype):
                return dtype
            case {"dict": items}:
                return {key: decode(item) for key, item in items}
            case {"tuple": items}:
                return tuple(map(decode, items))
            case list():
                return list(map(decode, value))
            case dict():
                raise ValueError(f"unknown value {value}")
        return value

    return Vector(**{name: decode(value) for name, value in entry["fields"].items()})
