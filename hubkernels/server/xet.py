"""Large files from clients with hf_xet, which have no fallback to LFS. Downloads stay plain HTTP.

Each upload gets a storage address of its own. A client leaves out the chunks that it once sent to an
address, so with a fixed one the hub would have to keep every xorb forever, beside the assembled files.
"""

import hashlib
import secrets
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from starlette.responses import JSONResponse, Response

from hubkernels.server import limits
from hubkernels.server.call import Call
from hubkernels.server.refusal import Refusal, storage_faults
from hubkernels.server.xet_format import Segment, read_chunks, read_shard


def write_token(call: Call) -> Response:
    with call.preparing():
        address = call.url(f"xet/{call.upload_path}/{secrets.token_hex(8)}")
    ticket = call.hub.sign(call.kind, call.repo_name)
    expires = ticket.partition(".")[0]
    headers = {"X-Xet-Cas-Url": address, "X-Xet-Access-Token": ticket, "X-Xet-Token-Expiration": expires}
    return JSONResponse({"casUrl": address, "accessToken": ticket, "exp": int(expires)}, headers=headers)


def upload_xorb(call: Call) -> Response:
    with _upload(call) as folder, call.store.staging() as staging:
        partial = staging.folder / "partial"
        with partial.open("wb") as file:
            file.writelines(call.chunks(limits.XORB_BYTES))
        partial.replace(folder / _file_name(call["xorb"]))
    return JSONResponse({"was_inserted": True})


def upload_shard(call: Call) -> Response:
    with _upload(call) as folder:
        shard = b"".join(call.chunks(limits.SHARD_BYTES))
        done = folder / hashlib.sha256(shard).hexdigest()
        if not done.exists():  # A client that missed the answer sends the shard again.
            with call.store.staging() as staging:
                for segments in read_shard(shard):
                    with closing(_assemble(folder, segments)) as chunks:  # An open xorb keeps its space.
                        staging.add(chunks, sum(segment.size for segment in segments))
                call.store.keep_for(call.repo_name, staging, call.kind)
            done.touch()
            for xorb in folder.glob("*.xorb"):
                xorb.unlink(missing_ok=True)
    return JSONResponse({"result": 1})


@contextmanager
def _upload(call: Call) -> Iterator[Path]:
    """The folder of this upload's xorbs."""
    call.hub.check_ticket(call.secret, call.kind, call.repo_name)
    folder = call.store.incoming / _file_name(f"{call.upload_path}/{call['upload']}", suffix="")
    try:
        with storage_faults():
            folder.mkdir(parents=True, exist_ok=True)
            yield folder
    except Refusal as refusal:
        # Give the space back, and end the upload: hf_xet retries a 5xx for minutes.
        if refusal.status == 507:
            shutil.rmtree(folder, ignore_errors=True)
            refusal.status = 413
        raise


def _file_name(text: str, suffix: str = ".xorb") -> str:
    """Nothing that a client sends becomes a path."""
    return hashlib.sha256(text.encode()).hexdigest() + suffix


def _assemble(folder: Path, segments: Iterable[Segment]) -> Generator[bytes, None, None]:
    for segment in segments:
        path = folder / _file_name(segment.xorb)
        if not path.exists():
            raise Refusal(400, "A part of this upload is missing.", "Start it again.")
        folder.touch()  # Still in use, however long this takes.
        with path.open("rb") as xorb:
            yield from read_chunks(xorb, segment.chunks)
