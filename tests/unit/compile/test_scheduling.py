import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import write_files

from hubkernels.compile.diagnosis import first_error, ran_out_of_memory
from hubkernels.compile.jobs import Job, may_start
from hubkernels.compile.resources import available_cores, available_memory

MIB = 1 << 20


@given(
    st.lists(st.tuples(st.integers(1, 100), st.booleans()), min_size=1),
    st.integers(1, 8),
    st.integers(1, 200),
)
def test_what_starts_fits_into_memory_or_runs_alone_and_no_room_is_wasted(asked, jobs, memory):
    waiting, running = [Job(None, 0, need, alone) for need, alone in asked], []
    while waiting and may_start(waiting[0], running, jobs, memory):
        running.append(waiting.pop(0))

    def fits(group):
        within = len(group) <= jobs and sum(job.need for job in group) <= memory
        return len(group) == 1 or (within and not any(job.alone for job in group))

    assert running and fits(running)
    assert not waiting or not fits([*running, waiting[0]])


def test_a_job_that_has_outgrown_its_estimate_counts_with_what_it_holds():
    assert not may_start(Job(None, 0, need=10), [Job(None, 0, need=10, memory=95)], jobs=2, memory=100)


def test_a_cgroup_v2_limit_above_ours_applies_and_page_cache_counts_as_free(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/job/cpu.max": "max 100000\n",
        "sys/fs/cgroup/pod/memory.max": f"{100 * MIB}\n",
        "sys/fs/cgroup/pod/memory.current": f"{70 * MIB}\n",
        "sys/fs/cgroup/pod/memory.stat": f"anon 1\ninactive_file {40 * MIB}\n",
        "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
    }
    assert (available_memory(write_files(tmp_path, files)), available_cores(tmp_path)) == (70 * MIB, 1)


def test_a_cgroup_v1_limit_applies_in_a_container_that_sees_only_its_own_group(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{100 * MIB}\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{10 * MIB}\n",
        "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 0\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    }
    assert (available_memory(write_files(tmp_path, files)), available_cores(tmp_path)) == (90 * MIB, 1)


@pytest.mark.parametrize(
    "line",
    [
        "a b.cpp:3:7: error: 'x' was not declared in this scope",
        "a.cpp:1:10: fatal error: b.h: No such file or directory",
        'a.cu(12): error: identifier "x" is undefined',
        "ptxas error   : Entry function 'k' uses too much shared data",
        "ptxas a.ptx, line 40; error   : Feature 'wgmma' not supported",
        "nvcc fatal   : Unknown option '--fast'",
        "x86_64-conda-linux-gnu-g++: error: unrecognized command-line option '-mfast'",
        "b.cpp:(.text.f+0x0): multiple definition of `f()'",
    ],
)
def test_the_first_error_is_found_among_warnings(line):
    noise = 'a.cpp:2:1: warning: unused "error: x" [-Wunused]\n    2 | log("a.c:1: error: no");\n' * 9
    assert first_error(f"{noise}{line}\n   place\n{noise}z.cpp:9:1: error: later") == f"{line}\n   place"


def test_a_link_error_is_found_behind_the_long_name_of_a_template():
    name = "_Z" + "x" * 900
    log = f"""\
ld: a.o: in function `f<{name}>()':
a.cpp:(.text.{name}[{name}]+0x1f): undefined reference to `g()'
collect2: error: ld returned 1 exit status"""
    assert first_error(log) == "a.cpp: undefined reference to `g()'"


def test_a_source_line_about_memory_is_no_lack_of_it():
    assert ran_out_of_memory("g++: fatal error: Killed signal terminated program cc1plus", 1)
    assert ran_out_of_memory("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", 9)
    assert not ran_out_of_memory('a.cpp:1:1: error: x\n    1 | fail("alloc: out of memory")', 1)
