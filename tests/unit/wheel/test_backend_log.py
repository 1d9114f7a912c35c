"""The error that ended a build, in the logs of the tools that packages use."""

from pathlib import Path

import pytest

from hubkernels.wheel.backend_log import first_real_error

NOISE = "copying a file\n" * 30
FRAMES = 'Traceback (most recent call last):\n  File "/src/setup.py", line 9, in <module>\n    main()\n'
FRAMES += '  File "/lib/subprocess.py", line 5, in run\n    raise\n'
ECHO = f"{FRAMES}subprocess.CalledProcessError: Command '['tool']' returned non-zero exit status 1.\n"
CMAKE = 'CMake Error at CMakeLists.txt:4 (find_package):\n  Could not find a package named "X".'


@pytest.mark.parametrize(
    "error",
    [
        CMAKE,
        "make[2]: *** No rule to make target 'a.cu', needed by 'a.o'.  Stop.",
        "../meson.build:3:0: ERROR: Dependency not found",
        "error[E0425]: cannot find value `x`\n --> src/lib.rs:2:5",
        "pkg/a.pyx:3:4: undeclared name not builtin: x",
        "/bin/sh: 1: swig: not found",
    ],
)
@pytest.mark.parametrize("end", [ECHO, "*** CMake configuration failed\n", "error: command 'x' failed\n"])
def test_a_tools_error_is_found_behind_its_echo(tmp_path, error, end):
    (tmp_path / "log").write_text(f"{NOISE}\x1b[31m{error}\x1b[0m\n{NOISE}{error.upper()}\n{end}")
    assert first_real_error(tmp_path / "log", Path("/src")) == error


def test_an_error_that_the_build_has_survived_is_not_blamed(tmp_path):
    (tmp_path / "log").write_text(f"{CMAKE}\n{ECHO}{NOISE}{FRAMES}RuntimeError: Set MY_SDK\nto its folder.\n")
    assert (
        first_real_error(tmp_path / "log", Path("/src"))
        == "/src/setup.py:9: RuntimeError: Set MY_SDK\nto its folder."
    )
    (tmp_path / "log").write_text(f"{ECHO}{NOISE}Set MY_SDK\n")
    assert first_real_error(tmp_path / "log", Path("/src")).endswith("copying a file\nSet MY_SDK")
