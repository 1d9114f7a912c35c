"""Tiny compiled projects. They include no torch header, so they build in a second, and export C functions."""

import ctypes
import os
import subprocess
import sys
import textwrap

from hubkernels.progress import Progress

BINDING = '#include "registration.h"\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n'
ANSWER = 'extern "C" int answer() { return 42; }\n'
CPU = "torch-stable-abi210-cpu-x86_64-linux"


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return root


def write_project(root, sources=None, *, backend="cpu", torch='stable-abi = "2.10"', section=""):
    """`sources` go into one section, to which `section` adds lines. `torch` adds lines to [torch]."""
    sources = sources or {"csrc/answer.cpp": ANSWER}
    names = ", ".join(f"'''{name}'''" for name in sources if not name.endswith(".h"))
    manifest = (
        f'[general]\nname = "tiny-op"\nversion = 1\nlicense = "MIT"\nbackends = ["{backend}"]\n'
        f'[torch]\nsrc = ["torch-ext/binding.cpp"]\n{torch}\n'
        f'[kernel.main]\nbackend = "{backend}"\ndepends = ["torch"]\nsrc = [{names}]\n{section}\n'
    )
    package = {"torch-ext/binding.cpp": BINDING, "torch-ext/tiny_op/__init__.py": "from ._ops import ops\n"}
    return write_files(root, {"build.toml": manifest, **package, **sources})


def binary(variant):
    (found,) = variant.glob("*.so")
    return found


def load_library(variant):
    import torch  # noqa: F401 (the binary needs its libraries)

    return ctypes.CDLL(str(binary(variant)))


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}


def write_launcher(path, script):
    """A shell script that runs in front of each compiler."""
    path.write_text(f'#!/bin/sh\nPATH={os.defpath}\n{textwrap.dedent(script)}\nexec "$@"\n')
    path.chmod(0o755)
    return str(path)


def run_cli(*arguments, env=None, **options):
    command = [sys.executable, "-m", "hubkernels", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options
    )


class Recorder(Progress):
    def __init__(self):
        self.notes, self.activities = [], []

    def note(self, text):
        self.notes.append(text)

    def activity(self, text):
        self.activities.append(text)

    @property
    def compiled(self):
        """The sources of the steps that ran, links aside."""
        labels = [note.split()[1] for note in self.notes if note.startswith("[")]
        return sorted(label for label in labels if label != "link")
