"""Runs the tutorial as a reader would type it."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from support.checkout import ROOT

# A user has nothing of ours, and is slower to type than the server is to start.
BEFORE_PYTHON = """
import socket, sys, time
sys.modules["hubkernels"] = None
for _ in range(600):
    if socket.socket().connect_ex(("127.0.0.1", 8765)) == 0:
        break
    time.sleep(0.1)
"""


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@pytest.mark.slow
def test_every_command_of_the_tutorial_works_without_a_compiler_on_the_path(tmp_path, one_architecture):
    python = shlex.quote(sys.executable)
    script = ["set -e", "trap 'kill $(jobs -p)' EXIT"]
    for language, code in re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        script.append(code if language == "sh" else f"{python} -c {shlex.quote(BEFORE_PYTHON + code)}")
    program = tmp_path / "bin" / "hubkernels"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {python} -m hubkernels "$@"\n')
    program.chmod(0o755)
    for name in ("gdb", "sed"):
        program.with_name(name).symlink_to(shutil.which(name))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = str(probe.getsockname()[1])

    done = subprocess.run(
        ["/bin/bash", "-c", "\n".join(script).replace("8765", free_port)],
        cwd=tmp_path,
        env={**os.environ, "PATH": str(program.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("6 passed on cpu") >= 2
    assert "It has found the bug." in done.stdout
    assert re.search(r"heap-buffer-overflow.*my-op/csrc/square_cpu.cpp:6", done.stderr, re.DOTALL)
    assert "$1 = 2405" in done.stdout  # gdb has stopped at the element after the 37 × 65 of the first case.
    assert "tensor([9.])" in done.stdout
    assert "Rolled back v1 of me/my-op" in done.stdout
