"""Checks a wheel: its binaries against its tags and its torch requirement, and any variants that it packs."""

import base64
import csv
import errno
import re
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from hubkernels.audit.binaries import Libraries, binary_findings, read_binaries
from hubkernels.audit.folder import check_folder
from hubkernels.audit.gpu_code import check_gpu_code
from hubkernels.audit.policy import WheelPromise
from hubkernels.audit.report import CheckReport, Finding, VariantReport
from hubkernels.audit.symbols import symbol_findings
from hubkernels.audit.wheel_promise import promise_of
from hubkernels.binaries.cuda_needs import cuda_faults
from hubkernels.binaries.wheel import WheelFacts, read_wheel, refuse_oversized
from hubkernels.errors import UsageError, os_errors_as
from hubkernels.progress import Progress
from hubkernels.release.digest import hash_file
from hubkernels.release.layout import files_below
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def audit_wheel(file: Path, progress: Progress) -> tuple[CheckReport, WheelFacts | None]:
    """The report, and the facts that it judges. A wheel that cannot be read has none.

    The wheel's own report comes first, then one for each variant of a kernel that it packs.
    """
    remedy = "Check your rights, and free some space for temporary files or set TMPDIR to another folder."
    with os_errors_as(UsageError, f"{file} cannot be unpacked", remedy):
        if not file.is_file():
            raise UsageError(f"{file} does not exist.", "Name a wheel, such as dist/NAME.whl.")
        try:
            parse_wheel_filename(file.name)
        except InvalidWheelFilename:
            raise UsageError(
                f"{file.name!r} is not the name of a wheel.", "Give it the name that it was built with."
            ) from None
        progress.activity(f"Checking {file.name}")
        with tempfile.TemporaryDirectory(prefix="hubkernels-") as temporary:
            result = _check(file, Path(temporary), progress)
    progress.activity("")
    return result


def _check(file: Path, root: Path, progress: Progress) -> tuple[CheckReport, WheelFacts | None]:
    try:
        with zipfile.ZipFile(file) as archive:
            refuse_oversized(archive)
            archive.extractall(root)  # It keeps every name below root, and makes no links.
        findings = list(_record_findings(root))
        wheel = read_wheel(file, root)
    except Exception as error:  # zipfile, zlib and csv each have their own.
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise  # That is no fault of the wheel.
        unreadable = Finding("wheel", "", f"cannot be read: {error}")
        return CheckReport([VariantReport(file.name, file, [], [], [unreadable])]), None

    packed = []  # Each variant answers for its own binaries.
    for build in sorted({(root / variant).parent for variant in wheel.variants}):
        packed += [replace(each, path=file) for each in check_folder(build, progress).variants]
    promise, libraries = promise_of(wheel, findings), wheel.own_libraries
    if promise.os in ("linux", None):
        for name, reason in wheel.damaged.items():
            if not name.startswith(wheel.variants):
                findings.append(Finding("binary", name, reason))
    else:
        read_binaries(root, promise, findings)  # It only says that their format is not checked.
    findings += _tag_findings(promise, wheel.libraries)
    findings += binary_findings(promise, libraries)
    findings += symbol_findings(promise, libraries, progress)
    # What runs where is for the packed variants to say, if there are any.
    own = VariantReport(file.name, file, [], [], findings, None if packed else promise)
    check_gpu_code(root, promise, None, list(libraries), own)
    if promise.backend == "cuda" and not promise.backend_version:  # Then it offers itself to every CUDA.
        for name in libraries:
            for fault in cuda_faults(root / name, min(load_matrix().toolkits)):
                findings.append(Finding("cuda-version", name, fault, "warning"))
    run_time = "nothing" if own.architectures or packed else wheel.run_time
    if run_time != "nothing":
        message = f"has .cu files and no GPU code in a binary, so it compiles {run_time} at run time"
        findings.append(Finding("run-time", "", message, "warning"))
    return CheckReport([replace(own, needs_compiler=run_time == "its core"), *packed]), wheel


def _record_findings(root: Path) -> Iterator[Finding]:
    """The `wheel` package would stop at the first fault, and would not see a file that is missing."""
    record = next(root.glob("*.dist-info/RECORD"), None)
    if record is None:
        raise ValueError("it has no RECORD")
    rows = csv.reader(record.read_text(encoding="utf-8-sig").splitlines())
    listed = {row[0]: row[1] for row in rows if len(row) > 1 and not row[0].endswith("/")}
    files = files_below(root)
    for name in sorted(listed.keys() | files.keys()):
        algorithm, _, recorded = listed.get(name, "").partition("=")
        if name not in files:
            yield Finding("wheel", name, "is in RECORD, but missing")
        elif not recorded:
            if files[name].with_suffix("") != record:  # RECORD and its signatures have no hash.
                yield Finding("wheel", name, "has no hash in RECORD")
        elif base64.urlsafe_b64encode(hash_file(files[name], algorithm)).decode().rstrip("=") != recorded:
            yield Finding("wheel", name, "differs from its hash in RECORD")


def _tag_findings(promise: WheelPromise, libraries: Libraries) -> Iterator[Finding]:
    for name, library in libraries.items():
        if not promise.compiled:
            yield Finding("wheel", name, "is compiled, in a wheel that is tagged for any platform")
        built = re.search(r"\.cpython-3([0-9]{1,2})[a-z]*-", name)
        if built and (promise.limited_api or Version(3, int(built[1])) != promise.python):
            yield Finding(
                "python-api", name, f"only Python 3.{built[1]} imports it, and the tags say otherwise"
            )
        for version in sorted(library.versions):
            needed = re.match(r"GLIBC_([0-9]{1,3}\.[0-9]{1,3})", version)
            if needed and promise.glibc and Version.parse(needed[1]) > promise.glibc:
                yield Finding("wheel", name, f"needs {version}, and the tag promises glibc {promise.glibc}")
