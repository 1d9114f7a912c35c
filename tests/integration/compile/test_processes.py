"""We end all that we started, however we are ended, and nothing else."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest
from support.extensions import write_package
from support.projects import write_files, write_launcher, write_project

import hubkernels
from hubkernels.paths import cache_dir

pytestmark = pytest.mark.slow

CLI = [sys.executable, "-m", "hubkernels"]
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes):
    deadline = time.monotonic() + 10
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return [process.cmdline() for process in processes if is_alive(process)]


@contextmanager
def started(command, sign, **options):
    """The process and its descendants, once it has made the file `sign`."""
    with subprocess.Popen(command, **options) as process:
        family = []
        try:
            wait_until(lambda: sign.exists() or process.poll() is not None)
            assert process.poll() is None
            family = psutil.Process(process.pid).children(recursive=True)
            yield process, family
        finally:
            process.kill()
            for member in filter(is_alive, family):
                member.kill()


def stalling(tmp_path):
    """A launcher whose compiler never ends, and ignores polite signals."""
    script = f"trap '' TERM HUP; sleep 600 & touch {tmp_path}/reached; wait"
    return write_launcher(tmp_path / "stall", script)


def command_line(name, tmp_path):
    options = ["--jobs", "1", "--launcher", stalling(tmp_path)]
    if name == "wheel":
        return [*CLI, "wheel", write_package(tmp_path / "package"), *options]
    if name == "run":
        write_files(tmp_path, {"a.c": ""})
        return [*CLI, "run", "--cuda", "none", *options, "--", "/bin/sh", "-c", "cc -c a.c & wait"]
    hub = ["--hub", tmp_path / "hub", "--repo", "org/tiny-op"] if name == "publish" else []
    return [*CLI, name, write_project(tmp_path / "project"), *hub, *options]


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("build", signal.SIGTERM),
        ("build", signal.SIGHUP),
        ("build", signal.SIGINT),
        ("build", signal.SIGKILL),
        ("publish", signal.SIGTERM),
        ("wheel", signal.SIGHUP),
        ("run", signal.SIGTERM),
    ],
)
def test_a_signal_to_a_command_ends_its_compilers(tmp_path, name, number):
    with started(command_line(name, tmp_path), tmp_path / "reached", cwd=tmp_path) as (process, family):
        assert len(family) >= 3
        process.send_signal(number)
        code = process.wait()
        assert survivors(family) == []
    assert code == (-number if number == signal.SIGKILL else 128 + number)


@pytest.mark.parametrize("function", ["build", "build_wheel"])
def test_sigterm_to_a_program_that_builds_in_a_thread_ends_the_compilers(tmp_path, function):
    root = (write_project if function == "build" else write_package)(tmp_path / "source")
    code = f"""if True:
        import hubkernels, threading
        function, options = hubkernels.{function}, dict(jobs=1, launcher={stalling(tmp_path)!r})
        threading.Thread(target=function, args=[{str(root)!r}], kwargs=options).start()
        threading.Event().wait()
    """
    options = {"cwd": tmp_path, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with started([sys.executable, "-c", code], tmp_path / "reached", **options) as (process, family):
        process.terminate()
        assert process.wait() == -signal.SIGTERM
        assert survivors(family) == []


def test_under_run_the_command_decides_what_sigterm_means(tmp_path):
    script = "trap 'sleep 1.5; exit 7' TERM; sleep 600 & touch reached; wait"
    command = [*CLI, "run", "--cuda", "none", "--", "/bin/sh", "-c", script]
    with started(command, tmp_path / "reached", cwd=tmp_path) as (process, family):
        process.terminate()
        assert process.wait() == 7
        assert survivors(family) == []


def test_a_build_under_nohup_outlives_its_terminal(tmp_path):
    script = f"touch {tmp_path}/reached; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    launcher = write_launcher(tmp_path / "pause", script)
    command = ["nohup", *CLI, "build", write_project(tmp_path / "project"), "--launcher", launcher]
    with started(command, tmp_path / "reached", cwd=tmp_path, start_new_session=True) as (process, _):
        os.killpg(process.pid, signal.SIGHUP)
        (tmp_path / "go").touch()
        assert process.wait() == 0


def test_run_changes_no_signal_handler_and_works_in_any_thread():
    before = list(map(signal.getsignal, SIGNALS))
    command = ["/bin/sh", "-c", "exit 3"]
    assert hubkernels.run(command, cuda="none") == 3
    assert list(map(signal.getsignal, SIGNALS)) == before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(hubkernels.run, command, cuda="none").result() == 3


@contextmanager
def bystander(file, folder, **variables):
    command = [shutil.which("tail"), "-f", file]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL) as tail:
        try:
            yield tail
        finally:
            tail.kill()


def test_a_process_that_looks_into_a_projects_workspace_lives_on(tmp_path):
    before = set(cache_dir().glob("builds/*"))
    project = write_project(tmp_path / "project")
    hubkernels.build(project)
    (workspace,) = set(cache_dir().glob("builds/*")) - before
    with bystander(".hk/build.ninja", workspace) as tail:
        hubkernels.build(write_files(project, {"csrc/answer.cpp": "int changed;"}))
        assert tail.poll() is None


def test_so_does_one_in_a_packages_workspace_even_under_another_run(tmp_path):
    before = set(cache_dir().glob("builds/*"))
    root = write_files(tmp_path / "package", {"pyproject.toml": "[build-system"})
    with pytest.raises(hubkernels.HubkernelsError, match=r"pyproject\.toml"):
        hubkernels.build_wheel(root, out=tmp_path)
    (workspace,) = set(cache_dir().glob("builds/*")) - before
    write_files(workspace, {"work/notes": ""})  # As a killed build leaves it.
    with bystander(root / "pyproject.toml", workspace / "work", HUBKERNELS_SESSION="another") as tail:
        with pytest.raises(hubkernels.HubkernelsError, match=r"pyproject\.toml"):
            hubkernels.build_wheel(root, out=tmp_path)
        assert tail.poll() is None
