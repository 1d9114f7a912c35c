"""`check` resolves a whole Space as pip does, and `space` moves what is tied to torch. The index is tiny."""

import hashlib
import json
import os
import re
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
from packaging.utils import canonicalize_name
from support.hub import hub_in_thread
from support.index import IndexHandler
from support.projects import write_files
from support.sources import archive, served
from support.spaces import commit_all, contents, write_space, write_wheel

import hubkernels
from hubkernels.progress import SILENT
from hubkernels.spaces.checkout import read_checkout
from hubkernels.spaces.resolution import SpaceResolver, platform_requirements
from hubkernels.spaces.survey import open_survey

# Each release, with what it requires.
RELEASES = {
    "gradio-4": ["pillow<11", "web; extra == 'oauth'", "never; sys_platform == 'win32'"],
    "gradio-5": ["pillow", "old; python_version < '3.11'"],
    **dict.fromkeys(
        ["pillow-10", "pillow-11", "web-1", "web-2rc1", "old-1", "leaf-1", "leaf-2", "big-1"], ()
    ),
    "top-1": ["middle"],
    "top-2": ["middle", "pillow>=11"],
    "middle-1": ["leaf<2"],
    "orphan-1": ["nowhere"],
    "wrapper-1": ["plain", "secretive", "gpu"],
    **dict.fromkeys(["uvicorn-1", "websockets-11", "spaces-1", "huggingface_hub-1", "requests-1"], ()),
    "datasets-1": ["fsspec<2"],
    **{f"torch-{each}": () for each in ("2.4.0", "2.8.0", "2.10.0", "2.11.0", "2.13.0", "2.14.1")},
    "xformers-0.1": ["torch"],
    "xformers-0.27": ["torch==2.4.0"],
    "xformers-0.32": ["torch==2.8.0"],
    "xformers-0.34": ["torch==2.10.0"],
    "xformers-0.35": ["torch==2.11.0"],
    "serving-1": ["xformers==0.27"],
    "serving-2": ["xformers==0.35"],
    "stuck-1": ["torch<2.5"],
    "capped-1": ["torch<2.12"],
    "trying-1": ["leaf==1"],
    "trying-2rc1": [],
    "eager-1": ["web>=2rc1"],
    "behind-1": ["eager"],
    "exact-1": ["pulled==2"],
    **dict.fromkeys(["pulled-1", "pulled-2", "fsspec-1", "fsspec-2"], ()),
}
FILES = {
    "pillow": {"PIL/__init__.py": "", "google/protobuf/__init__.py": ""},
    "big": {"huge/__init__.py": "", "data": os.urandom(1 << 21)},
}
RUNS = "import os, setuptools\nopen(os.environ['HAS_RUN'], 'w')\n"
SDISTS = {
    "plain": {"setup.py": f"{RUNS}setuptools.setup(name='plain', version='1', install_requires=['leaf<2'])"},
    "secretive": {"setup.py": f"{RUNS}setuptools.setup(name='secretive', install_requires=list())"},
    "gpu": {"setup.py": f"{RUNS}setuptools.setup(name='gpu', ext_modules=[Extension('g')])", "g.cu": ""},
}


class Handler(IndexHandler):
    """It serves ranges, and notes how many bytes of each file it has sent."""

    sent = []

    def do_GET(self):
        if not self.path.startswith("/files/"):
            return super().do_GET()
        with open(self.translate_path(self.path), "rb") as file:  # noqa: PTH123
            whole = part = file.read()
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if asked else 200)
        if asked:
            part = whole[int(asked[1]) : int(asked[2]) + 1]
            self.send_header(
                "Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(part) - 1}/{len(whole)}"
            )
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.sent.append((self.path.rpartition("/")[2], len(part)))
        self.wfile.write(part)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The index speaks only JSON. It serves metadata beside each wheel except that of `big`."""
    root, listed = tmp_path_factory.mktemp("index"), {}
    files = {}
    for release, requires in RELEASES.items():
        name, version = release.split("-")
        file = write_wheel(root / "files", f"{release}-py3-none-any.whl", FILES.get(name), requires)
        files[file] = {"core-metadata": name != "big", "dist-info-metadata": name != "big"}
        files[file]["yanked"] = release == "pulled-2"
        with zipfile.ZipFile(file) as wheel:
            metadata = wheel.read(f"{name}-{version}.dist-info/METADATA")
        file.with_suffix(".whl.metadata").write_bytes(metadata)
    files[write_wheel(root / "files", "torch-2.16.0-cp312-cp312-manylinux_2_28_x86_64.whl")] = {}
    files[write_wheel(root / "files", "plain-0.1-py3-none-any.whl")] = {}
    for name, sources in SDISTS.items():
        files[archive(write_files(root / f"{name}-1", sources), root / f"files/{name}-1.tar.gz")] = {}
    for file, facts in files.items():
        hashes = {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        entry = {"filename": file.name, "url": f"../../files/{file.name}", "hashes": hashes, **facts}
        listed.setdefault(canonicalize_name(file.name.partition("-")[0]), []).append(entry)
    for name, entries in listed.items():
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": entries}
        write_files(root, {f"json/{name}/index.html": json.dumps(page)})
    with (
        served(root, Handler) as url,
        hub_in_thread(root / "hub") as hub,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            patch.delenv(name)
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_INDEX_URL", f"{url}/json")
        patch.setenv("HAS_RUN", str(root / "has_run"))
        yield SimpleNamespace(hub=hub, url=url)
    assert not (root / "has_run").exists()


def resolve(space):
    with open_survey(read_checkout(space), SILENT) as survey:
        found = SpaceResolver(survey, []).resolution()
    assert not found.failure
    return None if found.conflicts else {name: str(release) for name, release in found.releases.items()}


def resolve_with_pip(space):
    checkout = read_checkout(space)
    command = [sys.executable, "-m", "pip", "install", "-q", "--dry-run", "--report=-", "--ignore-installed"]
    command += ["--no-cache-dir", "--disable-pip-version-check", "-r", space / "requirements.txt"]
    command += map(str, platform_requirements(checkout, []))
    done = subprocess.run(command, capture_output=True, text=True)
    if re.search("ResolutionImpossible|No matching distribution", done.stderr):
        return None
    chosen = [each["metadata"] for each in json.loads(done.stdout)["install"]]
    return {canonicalize_name(each["name"]): each["version"] for each in chosen}


def findings(space, hardware="zerogpu"):
    return list(map(str, hubkernels.check(space, hardware=hardware).findings))


@pytest.mark.parametrize(
    ("lines", "gradio", "resolves"),
    [
        ("top\nleaf\nserving<2", 4, True),
        ("--pre\ntop\nweb", 5, True),
        ("top==2", 4, False),
        ("orphan", 5, False),
        ("trying\nleaf==2", 5, False),  # Only a pre-release that nobody asks for would do.
        ("web\nbehind", 5, True),
        ("pulled\nexact", 5, True),
    ],
)
def test_we_resolve_as_pip_does(site, tmp_path, lines, gradio, resolves):
    # pip reads markers for the Python that it runs on.
    space = write_space(tmp_path, lines, gradio=gradio, python="{}.{}".format(*sys.version_info))
    ours = resolve(space)
    assert ours == resolve_with_pip(space)
    assert bool(ours) == resolves


@pytest.mark.parametrize(
    ("options", "web"),
    [
        ("--all-releases web", "2rc1"),
        ("--pre\n--only-final web\n--no-require-hashes", "1"),
        ("--only-final :all:\n--all-releases :all:", "2rc1"),
    ],
)
def test_pips_newer_options_and_the_spaces_python_apply(site, tmp_path, options, web):
    found = resolve(write_space(tmp_path, f"{options}\nweb", gradio=5, python="3.10"))
    assert (found["web"], found["old"]) == (web, "1")


def test_each_conflict_is_named_and_the_imports_are_still_judged(site, tmp_path):
    lines = "top==2\norphan\nleaf==2"
    found = findings(
        write_space(
            tmp_path, lines, gradio=4, **{"app.py": "import PIL, web, google.protobuf, google.absent"}
        )
    )
    assert [each.split(": ")[0] for each in found] == [
        "error [import] app.py:1",
        *(f"error [conflict] requirements.txt:{number}" for number in (1, 1, 2)),
    ]
    said = " ".join(found)
    assert all(each in said for each in ("provides `google.absent`", "pillow<11", "leaf<2", "nowhere"))


@pytest.mark.parametrize(
    "files",
    [{"op-1.data/platlib/fast/__init__.py": ""}, {"op.pth": "inner", "inner/fast/__init__.py": ""}],
)
def test_a_wheel_provides_what_pip_puts_on_the_path(site, tmp_path, files):
    wheel = write_wheel(tmp_path, "op-1-py3-none-any.whl", files)
    space = write_space(tmp_path / "space", wheel.as_uri(), gradio=5, **{"app.py": "import fast, slow"})
    (finding,) = [each for each in findings(space) if "[import]" in each]
    assert "`slow`" in finding


def test_a_line_may_break_what_the_image_came_with(site, tmp_path):
    assert resolve(write_space(tmp_path, "fsspec==2", gradio=5))["fsspec"] == "2"


@pytest.mark.parametrize(
    ("script", "line", "expected"),
    [
        ("setup(name='op', install_requires=['leaf'])", "op @ {}\nop", None),
        ("setup(name='op')", "other @ {}", "whose package is named op"),
        ("setup(name='op')", "-e {}", "#egg=op"),
        ("setup(name='op', python_requires='>=3.7,<3.10')", "{}", "<3.10"),
        ("import torch\nsetup(name='op')", "{}", "imports torch, which pip's isolated build lacks"),
    ],
)
def test_a_source_that_pip_would_refuse_is_an_error(site, tmp_path, script, line, expected):
    commit_all(write_files(tmp_path / "repo", {"setup.py": script}))
    found = findings(write_space(tmp_path / "space", line.format(f"git+file://{tmp_path}/repo"), gradio=5))
    assert [each.startswith("error") and expected in each for each in found] == [True] * bool(expected)


@pytest.mark.parametrize(
    ("lines", "words"),
    [("leaf --index-url http://127.0.0.1:9", "pip ignores --index-url"), ("--require-hashes", "with hashes")],
)
def test_an_option_that_does_not_do_what_it_seems_to_is_named(site, tmp_path, lines, words):
    assert [words in each for each in findings(write_space(tmp_path, lines, gradio=5))] == [True]


def test_two_sources_of_one_package_conflict_as_with_pip(site, tmp_path):
    copy = write_wheel(tmp_path, "leaf-2-py3-none-any.whl")
    lines = f"leaf @ {site.url}/files/leaf-1-py3-none-any.whl\nleaf @ {copy.as_uri()}"
    space = write_space(tmp_path / "space", lines, gradio=5, python="{}.{}".format(*sys.version_info))
    assert resolve(space) is resolve_with_pip(space) is None
    assert any("[conflict]" in each and "are both leaf" in each for each in findings(space))


@pytest.mark.parametrize(
    ("lines", "gradio", "hardware", "expected"),
    [
        ("torch==2.16.0", 5, "t4", r"error \S+ requirements.txt:1: .*Python 3\.10.*torch==2\.16\.0"),
        ("", 7, "t4", r"error \S+ README.md:4: .*no version of gradio\S*==7"),
        ("gradio==4", 5, "t4", r"error \[conflict\] requirements.txt:1"),
        ("xformers==0.27", 5, "zerogpu", r"error \[pin\] .* other lines need is refused"),
        ("torch==2.14.1", 5, "zerogpu", r"warning \[pin\] .* newer than the hardware's documents"),
        ("capped", 5, "zerogpu", r"warning \[pin\] .* other lines need torch 2\.11"),
    ],
)
def test_torch_and_gradio_must_exist_and_suit_the_rest(site, tmp_path, lines, gradio, hardware, expected):
    (found,) = findings(write_space(tmp_path, lines, gradio=gradio), hardware)
    assert re.match(expected, found), found


def test_sources_among_the_dependencies_are_read_and_never_run(site, tmp_path):
    space = write_space(tmp_path, "wrapper", gradio=5)
    assert resolve(space).items() >= {"plain": "1", "leaf": "1"}.items()
    unknown, needs_nvcc = findings(space)
    assert "secretive is not resolved in full: only running its build would tell" in unknown
    assert needs_nvcc.startswith("error [source] requirements.txt: gpu, which another package needs")


def test_only_metadata_and_lists_of_files_are_downloaded_and_once(site, tmp_path):
    space = write_space(tmp_path, "big\ntop\ntorch", gradio=5, **{"app.py": "import huge, torch, top"})
    Handler.sent.clear()
    assert findings(space) == []
    assert 0 < sum(size for name, size in Handler.sent if name.startswith("big")) < 1 << 20
    assert not [name for name, _ in Handler.sent if re.match(r"(torch|gradio).*\.whl$", name)]
    Handler.sent.clear()
    hubkernels.prepare_space(space, repo="org/wheels", hub=site.hub.url, hardware="zerogpu")
    assert Handler.sent == []


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        (
            "torch==2.4.0\nxformers==0.27  # Mine\nleaf==1\n",
            "torch==2.10.0\nxformers==0.34  # Mine\nleaf==1\n",
            0,
        ),
        ("serving==1\n", "serving==2\ntorch==2.11.0\n", 0),
        ("torch==2.4.0\nstuck\n", "torch==2.10.0\nstuck\n", 1),
        ("torch==2.14.1\n", "torch==2.14.1\n", 1),
    ],
)
def test_what_is_tied_to_torch_moves_with_it(site, tmp_path, before, after, left):
    space = write_space(tmp_path, before, gradio=5)
    where, files = {"repo": "org/wheels", "hub": site.hub.url, "hardware": "zerogpu"}, contents(space)
    plan = hubkernels.prepare_space(space, dry_run=True, **where)
    assert contents(space) == files
    result = hubkernels.prepare_space(space, **where)
    assert (space / "requirements.txt").read_text() == after
    assert (plan.diff, plan.remaining, len(result.remaining)) == (result.diff, result.remaining, left)


def test_a_wheel_for_one_python_gets_that_python_written(site, tmp_path):
    space = write_space(tmp_path / "space", gradio=5)
    wheel = write_wheel(tmp_path, "op-1-cp310-cp310-linux_x86_64.whl")
    with served(tmp_path) as url:
        (space / "requirements.txt").write_text(f"{url}/{wheel.name}")
        assert 'so write `python_version: "3.10"`' in findings(space)[0]
        result = hubkernels.prepare_space(space, repo="org/wheels", hub=site.hub.url, hardware="zerogpu")
    assert result.remaining == []
    assert (space / "README.md").read_text().endswith('python_version: "3.10"\n---\n')
