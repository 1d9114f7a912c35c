"""Memory, time and progress. Launchers make a real compile slow, large or dead."""

import re
import sys

import pytest
from support.projects import CPU, Recorder, load_library, write_files, write_launcher, write_project

import hubkernels
from hubkernels.cli import output
from hubkernels.errors import CompileError, UsageError


def many_files(root, count):
    return write_project(
        root, {f"f{i}.cpp": f'extern "C" int f{i}() {{ return {i}; }}' for i in range(count)}
    )


def counting_launcher(tmp_path, script=""):
    """Each compile appends to `counts` how many are running."""
    (tmp_path / "running").mkdir()
    lines = f"""
        touch {tmp_path}/running/$$; ls {tmp_path}/running | wc -l >> {tmp_path}/counts
        {script}
        "$@"; code=$?; rm {tmp_path}/running/$$; exit $code
    """
    return write_launcher(tmp_path / "launcher", lines)


def test_64_jobs_become_what_fits_into_memory(tmp_path):
    project, progress = many_files(tmp_path / "project", 12), Recorder()
    launcher = counting_launcher(tmp_path, "sleep 0.2")
    hubkernels.build(project, jobs=64, memory="2G", launcher=launcher, progress=progress)
    assert 1 < max(map(int, (tmp_path / "counts").read_text().split())) <= 4
    assert any("at a time, not 64" in note for note in progress.notes)


def test_a_compiler_killed_for_memory_is_retried_alone(tmp_path):
    project, progress = many_files(tmp_path / "project", 3), Recorder()
    die_once = f"""case "$*" in *f1.cpp*)
        mkdir {tmp_path}/died && rm {tmp_path}/running/$$ && kill -9 $$
        sleep 0.3; ls {tmp_path}/running | wc -l > {tmp_path}/beside;; esac"""
    hubkernels.build(project, jobs=4, launcher=counting_launcher(tmp_path, die_once), progress=progress)
    assert any(re.match(r"f1\.cpp was killed for memory.* retried alone", note) for note in progress.notes)
    assert int((tmp_path / "beside").read_text()) == 1
    assert load_library(project / "build" / CPU).f1() == 1


def test_a_file_that_is_killed_even_alone_says_so(tmp_path):
    launcher = write_launcher(tmp_path / "launcher", 'case "$*" in *answer.cpp*) kill -9 $$;; esac')
    with pytest.raises(CompileError, match=r"answer\.cpp ran out of memory even alone"):
        hubkernels.build(write_project(tmp_path / "project"), launcher=launcher)


@pytest.mark.slow
def test_files_that_outgrow_the_limit_are_parted_and_remembered(tmp_path):
    project = many_files(tmp_path / "project", 2)
    # Both start before either grows, or the second would have to wait and none would be killed.
    code = f"""if True:
        import os, time
        os.makedirs(f"{tmp_path}/started/{{os.getpid()}}")
        deadline = time.monotonic() + 30
        while len(os.listdir("{tmp_path}/started")) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        held = b"x" * (700 << 20)
        time.sleep(2.5)
    """
    # A binding that includes torch would have to run alone, and could come between the two.
    write_files(tmp_path, {"hog.py": code, "project/torch-ext/binding.cpp": "int binding;"})
    hog = f"{sys.executable} {tmp_path}/hog.py"
    launcher = write_launcher(tmp_path / "launcher", f'case "$*" in *f?.cpp*) {hog};; esac')
    options = {"jobs": 2, "memory": "1100M", "launcher": launcher}
    hubkernels.build(project, progress=(first := Recorder()), **options)
    assert sum("killed for memory" in note for note in first.notes) == 1
    write_files(project, {"f0.cpp": "int a;", "f1.cpp": "int b;"})
    hubkernels.build(project, progress=(second := Recorder()), **options)
    assert not any("killed" in note for note in second.notes)


def test_a_slow_file_is_reported_in_a_log_until_its_time_limit(tmp_path, monkeypatch, capfd):
    assert output.HEARTBEAT_SECONDS <= 30
    monkeypatch.setattr(output, "HEARTBEAT_SECONDS", 0.2)
    launcher = write_launcher(tmp_path / "launcher", 'case "$*" in *binding.cpp*) sleep 600;; esac')
    with pytest.raises(CompileError, match="time limit of 3 s"), output.show_progress() as progress:
        hubkernels.build(
            write_project(tmp_path / "project"), time_limit=3, launcher=launcher, progress=progress
        )
    assert re.search(
        r"binding\.cpp \(torch 2\.10\): \d+ s, \d+ MiB, \d of 3 files left", capfd.readouterr().err
    )


def test_a_launcher_can_find_the_host_compiler_from_another_folder(tmp_path):
    probe = (
        'for word; do case $last in -ccbin) (cd / && "$word" --version) || exit 1;; esac; last=$word; done'
    )
    project = write_project(tmp_path / "project", {"k.cu": "__global__ void k() {}"}, backend="cuda")
    launcher = write_launcher(tmp_path / "launcher", probe)
    assert hubkernels.build(project, cuda=["13.0"], archs=["9.0"], launcher=launcher).variants[0].changed


def test_a_launcher_that_is_not_installed_is_named(tmp_path):
    with pytest.raises(UsageError, match="'sccache' is not installed"):
        hubkernels.build(write_project(tmp_path / "project"), launcher="sccache")
