"""Writes small Python-only kernels that the stock client loads."""

import json
import textwrap
import uuid

from hubkernels.release.digest import digest_files


def write_variant(folder, files, *, backend="cpu", archs=None, **metadata):
    """A variant folder with `files`, {name: text or bytes}, and metadata that is true to them."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    metadata = {
        "name": "tiny-op",
        "id": f"_tiny_op_{uuid.uuid4().hex}",  # A process loads one build for each id.
        "version": 1,
        "license": "MIT",
        "python-depends": [],
        "backend": {"type": backend} | ({"archs": archs} if archs else {}),
        "digest": {"algorithm": "sha256", "files": digest_files(folder)},
    } | metadata
    (folder / "metadata.json").write_text(json.dumps(metadata))
    return folder


def write_project(root, source, cases=None, *, backend="cpu"):
    """A built project whose kernel is `source`. Both texts can use torch, and `cases` Case and Benchmark."""
    files = {"__init__.py": "import torch\n" + textwrap.dedent(source)}
    write_variant(root / "build" / "torch-universal", files, backend=backend)
    if cases:
        (root / "cases").mkdir()
        header = "import torch\nfrom hubkernels import Benchmark, Case\n"
        (root / "cases" / "tiny.py").write_text(header + textwrap.dedent(cases), encoding="utf-8")
    return root
