"""We take the file that pip takes. The real pip gets the same lines, and its report is the right answer."""

import json
import logging
import os
import shutil
import ssl
import subprocess
import sys
from urllib.parse import unquote

import pytest
from packaging.specifiers import SpecifierSet
from support.index import LOGIN, IndexHandler, write_index
from support.sources import served

from hubkernels.errors import ToolchainError, UsageError
from hubkernels.sources.fetch import fetch
from hubkernels.sources.index import Index, NoRelease
from hubkernels.sources.requirement import parse_wanted
from hubkernels.sources.requirements_file import read_requirements
from hubkernels.targets.version import Version

ALL = "plain\nsource\nearly\nlocal==1\nrebuilt\ntags\nyanked==1.*\nnewer\ncapped"
ANY = SpecifierSet()
USER, PASSWORD = LOGIN.split(":")
# The lines, the Python, and what else pip reads: its variables, and the files that two of those name.
CASES = {
    "html": (f"-i {{url}}/html\n{ALL}", "3.10", {}),
    "json and another Python": (f"-i {{url}}/json\n{ALL}", "3.13", {}),
    "named outright": ("-i {url}/json\nyanked==1.1\nearly>=1rc1\nunreleased\nPlain<2", "3.10", {}),
    "preferences": ("-i {url}/html\n--pre\n--prefer-binary\nearly\nsource", "3.10", {}),
    "formats": ("-i {url}/html\n--only-binary :all:\n--no-binary plain\nplain\nsource", "3.10", {}),
    "formats taken back": ("-i {url}/html\n--no-binary :all:\n--no-binary :none:\nplain", "3.10", {}),
    "links": (
        "--no-index\n-f {url}/html/plain/\n-f {root}/absent\n-f {root}/files\nplain\nyanked",
        "3.10",
        {},
    ),
    "hashes": ("-i {url}/json\nplain==2 --hash=sha256:{sdist}", "3.10", {}),
    "indexes that lack it": (
        "-i {url}/404\n--extra-index-url {url}/403\n--extra-index-url {url}/html\nplain",
        "3.10",
        {},
    ),
    "login": ("-i {login}/private/html\nplain\nsource", "3.10", {}),
    "configuration": (
        "early\nplain\nsource",
        "3.10",
        {
            "PIP_CONFIG_FILE": "[global]\nindex-url={url}/404\npre=no\nextra-index-url=\n {url}/none\n"
            " {url}/private/html\n[install]\npre=yes\nno-binary=source",
            "PIP_NO_BINARY": "plain",
            "NETRC": f"machine 127.0.0.1 login {USER} password {PASSWORD}",
        },
    ),
    "an index that replaces the others": (
        "-i {url}/404\nplain",
        "3.10",
        {"PIP_EXTRA_INDEX_URL": "{url}/html"},
    ),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    sdist = write_index(root)["plain-2.tar.gz"]
    with served(root, IndexHandler) as url:
        yield {"root": root, "url": url, "login": url.replace("://", f"://{LOGIN}@"), "sdist": sdist}


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


def pips_choice(file, python):
    """The names of the files. None if a line has no release."""
    command = [sys.executable, "-m", "pip", "install", "-q", "--dry-run", "--report=-", "-r", file]
    command += ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-input", "--ignore-installed"]
    command += [f"--target={file.parent}/target", f"--python-version={python}.12"]
    command += ["--platform=manylinux_2_28_x86_64", "--disable-pip-version-check"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "No matching distribution" in done.stderr:
        return None
    assert done.returncode == 0, done.stderr
    urls = [each["download_info"]["url"] for each in json.loads(done.stdout)["install"]]
    return sorted(unquote(url).rpartition("/")[2] for url in urls)


def our_choice(file, python):
    requirements = read_requirements(file)
    index = Index(Version.parse(python), requirements.index_options)
    try:
        return sorted(index.choose(line.wanted).wanted.file_name for line in requirements.lines)
    except NoRelease:
        return None


def set_up(case, site, tmp_path, monkeypatch):
    lines, python, variables = CASES[case]
    for name, value in variables.items():
        (tmp_path / name).write_text(value.format(**site))
        is_file = name in ("PIP_CONFIG_FILE", "NETRC")
        monkeypatch.setenv(name, str(tmp_path / name) if is_file else value.format(**site))
    if "PIP_CONFIG_FILE" in variables:  # Only os.devnull keeps pip from this machine's own files.
        monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path))
    (tmp_path / "requirements.txt").write_text(lines.format(**site))
    monkeypatch.setenv("HAS_RUN", str(tmp_path / "has_run"))
    return tmp_path / "requirements.txt", python


@pytest.mark.parametrize("case", CASES)
def test_we_choose_as_pip_does_and_run_no_code(site, tmp_path, monkeypatch, case):
    file, python = set_up(case, site, tmp_path, monkeypatch)
    ours = our_choice(file, python)
    assert not (tmp_path / "has_run").exists()
    assert ours == pips_choice(file, python)
    assert (ours is None) == (case == "an index that replaces the others")
    assert (tmp_path / "has_run").exists() == any(name.endswith(".tar.gz") for name in ours or ())


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_a_login_fetches_the_files_too_and_reaches_no_log(site, tmp_path, monkeypatch, caplog, place):
    if place == "netrc":
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login {USER} password {PASSWORD}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    address = site["login" if place == "url" else "url"]
    index = Index(Version(3, 10), [f"--index-url={address}/private/html"])
    caplog.set_level(logging.DEBUG)
    assert index.download_wheel(parse_wanted("plain", tmp_path), tmp_path).name.startswith("plain-2")
    with (
        fetch(parse_wanted("source", tmp_path), index) as fetched,
        pytest.raises(UsageError, match="a login"),
    ):
        fetched.refuse_private()
    assert "Skipping link" in caplog.text
    assert PASSWORD not in f"{caplog.text} {index} {fetched}"


@pytest.mark.parametrize("page", ["{url}/private/html", "{url}/501", "{login}/403"])
def test_an_index_that_refuses_is_not_taken_for_an_empty_one(site, tmp_path, page):
    with pytest.raises(ToolchainError, match="the server answered"):
        Index(Version(3, 10), [f"--index-url={page.format(**site)}"]).choose(parse_wanted("plain", tmp_path))


def test_a_server_cannot_name_a_file_of_this_machine(site):
    (site["root"] / "disk.html").write_text(
        f'<base href="file://{site["root"]}/"><a href="files/plain-2.tar.gz">'
    )
    wanted = parse_wanted("plain", site["root"])
    assert Index(Version(3, 10), ["--no-index", f"--find-links={site['root']}/disk.html"]).choose(wanted)
    with pytest.raises(NoRelease):
        Index(Version(3, 10), ["--no-index", f"--find-links={site['url']}/disk.html"]).choose(wanted)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_pips_certificate_trusted_host_and_proxy_apply(site, tmp_path, monkeypatch):
    monkeypatch.setattr("hubkernels.retrying.PAUSES", ())
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    def releases(url, *options):
        return list(
            map(str, Index(Version(3, 10), [f"--index-url={url}/html", *options]).releases("plain", ANY))
        )

    with served(site["root"], IndexHandler, tls) as url:
        assert releases(url, f"--cert={pem}") == releases(url, "--trusted-host=127.0.0.1") == ["1", "2"]
        with pytest.raises(ToolchainError, match="certificate"):
            releases(url)
    with served(tmp_path) as empty:
        assert releases(empty, f"--proxy={site['url']}") == ["1", "2"]


def test_unearth_leaves_the_processs_http_client_as_it_was():
    import httpx2

    assert httpx2.URL("//host/path").is_relative_url
