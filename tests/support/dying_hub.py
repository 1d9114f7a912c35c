"""`python dying_hub.py DIR`: for each number N on stdin, a hub that is killed at its Nth change to the disk.

It prints the hub's URL and process id. Forking spares each of them the imports.
"""

import os
import signal
import sys
import threading

from hubkernels.server import serve


def changes_disk(function):
    if function.__name__ in ("execute", "executemany", "close"):
        owner = function.__self__
        return type(owner).__name__ == "Connection" and owner.total_changes > 0
    return function.__name__ in ("fsync", "replace", "rmdir", "mkdir", "flush")


def die_at(remaining):
    def watch(frame, event, function):
        nonlocal remaining
        if event == "c_call" and changes_disk(function):
            remaining -= 1
            if remaining == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)


for line in sys.stdin:
    if os.fork() == 0:
        die_at(int(line))
        serve(sys.argv[1], "127.0.0.1", 0, (), lambda url, _: print(url, os.getpid(), flush=True))
        os._exit(0)
    os.wait()
