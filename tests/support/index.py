"""An index on loopback, in HTML and in JSON, with a project for each rule by which pip chooses a file."""

import base64
import hashlib
import html
import json
import tarfile
from http.server import SimpleHTTPRequestHandler
from urllib.parse import urlsplit

from support.projects import write_files
from support.spaces import write_wheel

LOGIN = "me:Zq7k3w9Xj5"
ANY, LINUX = "-py3-none-any.whl", "-manylinux_2_28_x86_64.whl"
# A project's name is the start of its files' names.
ORDINARY = [
    *(f"plain-1{ANY}", f"plain-2{ANY}", "plain-2.tar.gz"),
    *(f"source-1{ANY}", "source-2.tar.gz", "source-2-py3-none-win_amd64.whl"),
    *(f"early-1{ANY}", f"early-2rc1{ANY}", f"unreleased-1a1{ANY}"),
    *(f"local-1{ANY}", f"local-1+cu130{ANY}", f"rebuilt-1-1{ANY}", f"rebuilt-1-2{ANY}"),
    *(f"tags-1{ANY}", f"tags-1-cp39-abi3{LINUX}", f"tags-1-cp310-cp310{LINUX}"),
    *(f"tags-1-cp313-cp313{LINUX}", "tags-2-cp310-cp310-musllinux_1_2_x86_64.whl"),
]
# Each file, with what the index says of it.
FILES = {
    **{name: {} for name in ORDINARY},
    f"yanked-1.0{ANY}": {},
    f"yanked-1.1{ANY}": {"yanked": "It is broken."},
    f"newer-1{ANY}": {"requires-python": ">=3.10.4"},
    f"newer-2{ANY}": {"requires-python": ">=3.12"},
    f"capped-1{ANY}": {},
    f"capped-2{ANY}": {"requires-python": "<3.13"},
}
BACKEND = """
import os, pathlib

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    pathlib.Path(os.environ["HAS_RUN"]).touch()
    info = pathlib.Path(folder, "{0}-{1}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: {0}\\nVersion: {1}\\n")
    return info.name
"""


def write_index(root):
    """The files go to files/, and their lists to html/ and json/. Returns the hash of each file."""
    hashes, listed = {}, {}
    for name, facts in FILES.items():
        file = write_wheel(root / "files", name) if name.endswith(".whl") else _write_sdist(root, name)
        hashes[name] = hashlib.sha256(file.read_bytes()).hexdigest()
        entry = {"filename": name, "url": f"../../files/{name}", "hashes": {"sha256": hashes[name]}}
        listed.setdefault(name.partition("-")[0], []).append({**entry, **facts})
    for project, files in listed.items():
        document = {"meta": {"api-version": "1.0"}, "name": project, "files": files}
        pages = {"html": "".join(map(_anchor, files)), "json": json.dumps(document)}
        write_files(root, {f"{kind}/{project}/index.html": text for kind, text in pages.items()})
    return hashes


def _write_sdist(root, name):
    stem = name.removesuffix(".tar.gz")
    description = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write_files(root / stem, {"pyproject.toml": description, "backend.py": BACKEND.format(*stem.split("-"))})
    with tarfile.open(root / "files" / name, "w:gz") as archive:
        archive.add(root / stem, stem)
    return root / "files" / name


def _anchor(file):
    facts = [f'data-{key}="{html.escape(file[key])}"' for key in ("yanked", "requires-python") if key in file]
    return (
        f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}" {" ".join(facts)}>{file["filename"]}</a>'
    )


class IndexHandler(SimpleHTTPRequestHandler):
    """Below /private/ lies the same again, behind a login. /NNN/ answers with that status."""

    def do_GET(self):
        self.path = urlsplit(self.path).path  # A proxy is asked for a whole URL.
        top = self.path.split("/")[1]
        if top == "private":
            if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
                return self.send_error(401)
            self.path = self.path.removeprefix("/private")
        if top.isdigit():
            return self.send_error(int(top))
        if top == "json" and "+json" not in self.headers["Accept"]:
            return self.send_error(406)
        return super().do_GET()

    def guess_type(self, path):
        return "application/vnd.pypi.simple.v1+json" if "/json/" in path else super().guess_type(path)

    def log_message(self, *_):
        pass
