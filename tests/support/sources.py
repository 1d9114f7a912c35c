"""The places that pip takes a package from: git repositories, archives, and an index on loopback."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.projects import write_files

GIT = shutil.which("git")  # Found now, since some tests empty the path.


def git(folder, *arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@invalid", "-c", "protocol.file.allow=always"]
    command = [GIT, *settings, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    """Makes the repository if need be, and returns the new commit."""
    write_files(folder, files)
    git(folder, "init", "-q", "--initial-branch=main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def archive(folder, file):
    """`file` ends in .tar.gz or .zip, and wraps the folder as a release does."""
    base, kind = (str(file)[:-4], "zip") if file.suffix == ".zip" else (str(file)[:-7], "gztar")
    return Path(shutil.make_archive(base, kind, folder.parent, folder.name))


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(folder, handler=_QuietHandler, tls=None):
    """The URL of a plain file server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
