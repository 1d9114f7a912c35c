"""Spaces, git repositories and wheels for tests. pip sees only the folder that `use_index` gives it."""

import os
import re
import shutil
import subprocess
import zipfile

from support.projects import write_files

GIT = shutil.which("git")


def write_space(root, requirements="", *, python=None, gradio=None, **files):
    readme = "---\ntitle: Demo\nsdk: gradio\n" + (f"sdk_version: {gradio}\n" if gradio else "")
    readme += (f'python_version: "{python}"\n' if python else "") + "---\n"
    write_files(root, {"README.md": readme, "app.py": "", **files})
    (root / "requirements.txt").write_bytes(requirements.encode())
    return root


def write_wheel(folder, name, files=None, requires=()):
    """`name` is that of the file."""
    project, version = name.split("-")[:2]
    metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n"
    extras = set(re.findall(r"extra == '(\w+)'", " ".join(requires)))
    metadata += "".join(f"Provides-Extra: {each}\n" for each in sorted(extras))
    info = {
        "METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "".join(f"{path},,\n" for path in files or ()),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / name, "w") as archive:
        for path, content in (files or {}).items():
            archive.writestr(path, content)
        for path, content in info.items():
            archive.writestr(f"{project}-{version}.dist-info/{path}", content)
    return folder / name


def use_index(monkeypatch, folder):
    folder.mkdir(exist_ok=True)
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(folder)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return folder


def commit_all(root):
    """Makes the folder a git repository if it is none yet. Returns the commit."""
    git = [GIT, "-C", str(root), "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Change"], ["rev-parse", "HEAD"]):
        done = subprocess.run([*git, *command], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}
