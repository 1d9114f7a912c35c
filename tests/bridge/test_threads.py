"""A call that needs Python works in another thread, or raises. It never hangs on the GIL."""

import faulthandler
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.bridge_builds import both, module, module_path

pytestmark = pytest.mark.slow


@pytest.fixture
def bridged():
    built, before = module("threads", "bridge"), torch.get_num_threads()
    torch.set_num_threads(3)
    faulthandler.dump_traceback_later(120, exit=True)  # Nothing else can end a wait for the GIL.
    yield built
    faulthandler.cancel_dump_traceback_later()
    torch.set_num_threads(before)


def ones():
    return torch.ones(2, requires_grad=True)


@pytest.mark.parametrize("way", ["joined", "future", "pragma", "loop", "dropped", "promise", "condition"])
def test_a_caller_that_holds_the_gil_waits_for_its_workers(bridged, way):
    assert [getattr(bridged, way)(ones()) for _ in range(50)] == [10] * 50


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_thread_may_outlive_its_call(bridged, is_busy):
    bridged.start(ones(), 20)
    while bridged.so_far() < 100:
        bridged.joined(ones()) if is_busy else time.sleep(0.01)
    assert bridged.so_far() == 100


def test_a_wait_does_not_keep_its_mutex_from_the_holder_of_the_gil(bridged):
    popper = threading.Thread(target=bridged.pop)
    bridged.push(popper.start)
    popper.join(30)
    assert not popper.is_alive()


def test_the_first_thread_of_an_openmp_loop_may_check_for_signals(bridged):
    assert bridged.signals() == 0


FORK_AND_EXIT = """
import os, signal, threading, time, torch
import conformance_threads_bridge as bridged

def keep_waiting():
    while True:
        bridged.sleep_in_join()

for _ in range(2):
    threading.Thread(target=keep_waiting, daemon=True).start()
time.sleep(0.1)
if os.fork() == 0:
    signal.alarm(8)
    os._exit(bridged.so_far())
assert os.wait()[1] == 0
"""


def test_python_may_fork_and_exit_while_other_threads_wait():
    folder = module_path("threads", "bridge").parent
    subprocess.run([sys.executable, "-c", FORK_AND_EXIT], cwd=folder, check=True, timeout=300)


def test_our_join_is_aligned_as_a_member_function_must_be():
    symbols = subprocess.check_output(["nm", module_path("threads", "bridge")], text=True)
    assert re.search(r"0 t _ZNSt6thread4joinEv\n", symbols)


def test_a_function_that_holds_the_gil_is_not_interrupted_by_another(bridged):
    with ThreadPoolExecutor(3) as pool:
        counts = list(pool.map(lambda _: bridged.counted(), range(600)))
    assert sorted(counts) == list(range(1, 601))


def test_errors_that_a_second_call_or_python_could_hide(bridged):
    with pytest.raises(RuntimeError, match="not resizable"):
        bridged.resized()
    with pytest.raises(IndexError):
        getattr(torch.ops, bridged.__name__).beyond(1)


def test_a_wait_that_the_bridge_cannot_see_ends_in_an_error(bridged):
    answer = bridged.spin(ones().detach())
    without_python = "2 and " if torch.__version__ < "2.15" else ""  # From then on, `mul` needs it too.
    assert answer.startswith(f"{without_python}On the stable ABI this call needs Python's GIL")


def test_a_kernel_may_wait_in_any_way(bridged):
    assert getattr(torch.ops, bridged.__name__).spin(ones()) == "2 and 5"


def test_checking_and_allocating_take_no_gil(bridged):
    assert getattr(torch.ops, bridged.__name__).allocate(torch.ones(2)).tolist() == [-1, -1]


@pytest.mark.parametrize(("count", "grain_size"), [(1000, 10), (1000, 600), (5, 10), (0, 1)])
def test_loops_are_split_as_atens(count, grain_size):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        expected, actual = (built.owners(count, grain_size) for built in both("threads"))
    finally:
        torch.set_num_threads(before)
    assert actual == expected
    assert (len(set(actual)) > 1) == (count > grain_size)
