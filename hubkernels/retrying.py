"""Tries a request again after an outage, to a hub or to any other server."""

import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from hubkernels.progress import SILENT, Progress

T = TypeVar("T")

PAUSES = (0.5, 1, 2, 4)  # Seconds before each retry, unless the server names a time.
LONGEST_PAUSE = 310  # The Hub's rate limits count over five minutes.
SILENT_TRIES = 2  # Each of them takes a whole time limit.


class Outage(NamedTuple):
    """A failure that may pass by itself."""

    description: str  # For the user, so it holds no secret.
    pause: float | None = None  # Seconds that the server asked us to wait.
    is_silence: bool = False


def retry(
    attempt: Callable[[], T], outage_of: Callable[[Exception], Outage | None], progress: Progress = SILENT
) -> T:
    """Call `attempt` until it returns. An error that is no outage is raised at once."""
    silences = 0
    for usual_pause in PAUSES:
        try:
            return attempt()
        except Exception as error:
            outage = outage_of(error)
            if outage is None:
                raise
            silences += outage.is_silence
            pause = outage.pause or usual_pause
            if pause > LONGEST_PAUSE or silences == SILENT_TRIES:
                raise
        progress.note(f"{outage.description}. Trying again in {pause:.3g} s.")
        # The random part keeps the processes of one job from all returning at the same moment.
        time.sleep(pause + random.uniform(0, usual_pause / 2))
    return attempt()


def is_temporary(status: int) -> bool:
    # A full disk, or a call that the server does not have, stays as it is.
    lasts = status in (HTTPStatus.INSUFFICIENT_STORAGE, HTTPStatus.NOT_IMPLEMENTED)
    return status in (408, 429) or (status >= 500 and not lasts)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch("[0-9]{1,9}", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
