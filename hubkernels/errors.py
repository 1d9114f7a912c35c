"""Every failure that a user can act on: a cause, a remedy and an exit code."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# The name "hubkernels" on PyPI is not ours, so no advice may install by name.
HOW_TO_UPGRADE = "Upgrade: run `pip install git+URL` with the URL that you would clone hubkernels from."


class HubkernelsError(Exception):
    """The root of our errors. The command line prints it without a traceback."""

    exit_code = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        self.reword(cause, remedy)

    def reword(self, cause: str, remedy: str) -> None:
        from hubkernels.redaction import without_secrets  # Its patterns would slow down every start.

        cause, remedy = without_secrets(cause), without_secrets(remedy)
        super().__init__(f"{cause}\n{remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class UsageError(HubkernelsError):
    """An argument or option is wrong."""

    exit_code = 2


class ProjectError(HubkernelsError):
    """build.toml, the settings or the project's files are wrong."""

    exit_code = 3


class ToolchainError(HubkernelsError):
    """A compiler or a set of headers cannot be installed."""

    exit_code = 4


class CompileError(HubkernelsError):
    """A file did not compile or link."""

    exit_code = 5


class CheckError(HubkernelsError):
    """A variant breaks a portability rule."""

    exit_code = 6


class VerifyError(HubkernelsError):
    """A kernel's results differ from its golden vectors."""

    exit_code = 7


class HubError(HubkernelsError):
    """The Hub refused a request or cannot be reached."""

    exit_code = 8


class ReleaseError(HubkernelsError):
    """A release would break the users of its version."""

    exit_code = 9


class LoadError(HubkernelsError):
    """A kernel cannot be loaded on this machine."""

    exit_code = 10


@contextmanager
def explained(lead: str, remedy: str = "", kind: type[HubkernelsError] = HubkernelsError) -> Iterator[None]:
    """Puts `lead` before the cause of such an error from the block, and offers one more remedy."""
    try:
        yield
    except kind as error:
        error.reword(lead + error.cause, f"{error.remedy}\n{remedy}".strip())
        raise


def file_error(error: OSError) -> HubkernelsError:
    """For a file that cannot be read or written, where the caller knows nothing better to say."""
    place = f": {error.filename}" if error.filename else ""
    remedy = "Check that it exists, and your rights there."
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or "temporary directory" in str(error):
        remedy = "Free some space, or move TMPDIR or HUBKERNELS_CACHE to a larger disk."
    return HubkernelsError(f"{error.strerror or error}{place}.", remedy)


@contextmanager
def file_errors() -> Iterator[None]:
    """Turns an OSError from the block into a `file_error`."""
    try:
        yield
    except OSError as error:
        raise file_error(error) from error


@contextmanager
def os_errors_as(kind: type[HubkernelsError], failure: str, remedy: str) -> Iterator[None]:
    """Turns an OSError from the block into an error that says `failure`, and then the system's reason."""
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename and str(error.filename) not in failure else ""
        raise kind(f"{failure}: {error.strerror or error}{place}.", remedy) from error
