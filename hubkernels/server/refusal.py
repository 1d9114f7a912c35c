"""The one error that the hub raises, which knows its HTTP form."""

import errno
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from starlette.responses import JSONResponse

from hubkernels.errors import HubError


class Refusal(HubError):
    """`code` is the Hub's X-Error-Code, from which clients choose an exception class."""

    def __init__(self, status: int, cause: str, remedy: str = "", *, code: str = "") -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.code = code

    def response(self, headers: Mapping[str, str] | None = None) -> JSONResponse:
        message = f"{self.cause} {self.remedy}".strip()
        told = {"X-Error-Message": message.encode("unicode_escape").decode(), "X-Error-Code": self.code}
        return JSONResponse({"error": message}, self.status, {**told, **(headers or {})})


def disk_full() -> Refusal:
    return Refusal(507, "The hub's disk is full.", "Free some space there and try again. Nothing was lost.")


@contextmanager
def storage_faults() -> Iterator[None]:
    """Turn what the disk or the database refuses into a Refusal."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        if getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "is full" in reason:
            raise disk_full() from error
        if "is locked" in reason:
            raise Refusal(503, "Another process holds the hub's database.", "Try again.") from error
        raise Refusal(
            500,
            f"The hub cannot use its directory: {reason}.",
            "Check the directory's permissions and free space, or restore it from a backup.",
        ) from error
