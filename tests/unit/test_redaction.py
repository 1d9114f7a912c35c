"""A made-up secret, wherever it is put, reaches no message, line or origin."""

import os
import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.projects import Recorder, write_files
from support.sources import archive, commit, served
from support.spaces import write_space

import hubkernels
from hubkernels.errors import HubkernelsError, UsageError
from hubkernels.redaction import without_secrets
from hubkernels.sources.fetch import fetch
from hubkernels.sources.index import Index
from hubkernels.sources.requirement import parse_wanted
from hubkernels.spaces.checkout import read_checkout
from hubkernels.spaces.comments import write_source
from hubkernels.targets.version import Version

pytestmark = pytest.mark.usefixtures("empty_index")
# Any piece of one gives it away, so the pieces are what the tests look for.
PIECES = st.lists(st.text("QXZJ", min_size=3, max_size=5).map("{}7k3w9".format), min_size=1, max_size=3)
PLACES = [
    "http://me:{}@{host}/a/op.zip",
    "http://{}@{host}/a/op.zip",
    "http://{host}/{}/op.zip",
    "http://{host}/a/op.zip?token={}",
    "http://{host}/a/op.zip?x=1&{}",
    "http://{host}/a/op.zip#key={}",
    "git+http://me:{}@{host}/a/op.git@v1",
    "git+http://{host}/{}/op.git",
    "--extra-index-url http://me:{}@{host}/simple\nop",
    "--index-url http://{host}/{}/simple\nop",
]
# Only a variable tells that these are secrets.
PLACES_OF_A_VARIABLE = ["http://{host}/a/{}.zip", "git+http://{host}/repo@{}", "op=={}", "./{}", "-r {}"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    with served(root) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_INDEX_URL", f"{url}/empty")
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
            patch.delenv(name, raising=False)
        yield root, url.removeprefix("http://")


def all_that_is_said(space, variables):
    progress = Recorder()
    said = [repr(hubkernels.check(space, hardware="t4", variables=variables, progress=progress))]
    said += [write_source(line.wanted, space) for line in read_checkout(space, variables).requirements.lines]
    with pytest.raises(HubkernelsError) as caught:
        hubkernels.build_wheels(requirements=space / "requirements.txt", out=space, progress=progress)
    return " ".join([*said, str(caught.value), *progress.notes, *progress.activities]).lower()


@settings(max_examples=60)
@given(PIECES, st.sampled_from("-_#?/%+="), st.sampled_from(PLACES + PLACES_OF_A_VARIABLE), st.booleans())
def test_a_failure_shows_no_secret(site, pieces, joint, place, from_variable):
    root, host = site
    from_variable |= place in PLACES_OF_A_VARIABLE
    # A URL's own syntax lets only a password hold these characters as they are.
    secret = joint.join(pieces) if ":{}@" in place else quote(joint.join(pieces), safe="")
    line = place.format("${MADE_UP}" if from_variable else secret, host=host)
    space = write_space(root / "space", f"torch==2.11.0\n{line}\n")
    with pytest.MonkeyPatch.context() as patch:
        if from_variable:
            patch.setenv("MADE_UP", secret)
        patch.setattr(
            "hubkernels.sources.pip_settings._configuration", lambda _: {"index-url": f"http://{host}"}
        )
        said = all_that_is_said(space, ["MADE_UP"])
    assert [piece for piece in pieces if piece.lower() in said] == []


@settings(max_examples=20)
@given(st.text(string.ascii_uppercase, min_size=8, max_size=12))
def test_an_origin_names_no_folder_of_an_archives_url(site, secret):
    root, host = site
    archive(write_files(root / "op", {"setup.py": ""}), root / secret / "op.zip")
    with fetch(parse_wanted(f"http://{host}/{secret}/op.zip", root), Index(Version(3, 12), ())) as fetched:
        assert fetched.origin.source == f"http://{host}/.../op.zip"


def test_a_clone_keeps_no_secret_where_its_setup_py_would_look(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "unguessable")
    commit(tmp_path / "unguessable", {"setup.py": ""})
    wanted = parse_wanted(f"git+file://{tmp_path}/${{PLACE}}", tmp_path)
    with fetch(wanted, Index(Version(3, 12), ())) as fetched:
        config = (fetched.source.path / ".git/config").read_text()
        assert "unguessable" not in f"{config} {fetched.source.path} {fetched.origin}"


@pytest.mark.parametrize(
    "password", ["ab#SECRET", "12#SECRET", "a?SECRET", "SECRET/2", "a@b#SECRET", "24/SECRET"]
)
def test_a_password_that_breaks_its_url_is_refused(tmp_path, password):
    with pytest.raises(UsageError, match="%2F, %3F and %23") as caught:
        parse_wanted(f"git+https://me:{password}@h:80/b@v1", tmp_path)
    assert "SECRET" not in str(caught.value)
    assert "git+https://h:80/b@v1" in str(caught.value)


def test_a_token_that_the_shell_has_expanded_becomes_its_variable(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "Plainword")
    assert without_secrets("https://h/Plainword/a.zip") == "https://h/${DEPLOY_TOKEN}/a.zip"


@pytest.mark.parametrize(
    "text",
    [
        "git+https://h/123e4567-e89b-12d3-a456-426614174000/op.git",
        "https://h/v1/4266141740004d56a3b2c1d0e9f8a7b6/op.zip",
        "https://h/t/tk-426614174000",
        "https://a/b,https://me:426614174000@h/x",
    ],
)
def test_a_token_is_known_by_its_shape_or_its_place(text):
    assert "426614174000" not in without_secrets(text)


def test_a_variable_that_only_names_something_is_no_secret(monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "simple-knn")
    assert without_secrets("./simple-knn", is_users_own=True) == "./simple-knn"


@pytest.mark.parametrize(
    "text",
    [
        "git+https://gitlab.example.org/3DGS/Pointnet2_PyTorch/simple-knn.git@44f7642#subdirectory=a&egg=b",
        "https://git.example.org/huggingface/tokenizers/-/archive/44f764299fa305faf6ec5ebd99939e05/x.zip?ref=a",
        "https://example.org/packages/0a/1b/"
        + "c2d3e4" * 10
        + "/x-1+cu118torch2.0cxx11abiFALSE.whl#sha256=ab",
        "https://github.com/m1k3y4b2c/r/releases/download/v1/x.zip",
        "git+ssh://git@example.org:22/a/b.git",
        "http://127.0.0.1:8765/org/wheels/resolve/" + "2d77" * 10 + "/op/0a1b2c3d4e5f-0a1b2c3d/op-1.whl",
        "https://example.org/TokenFlow/SecretSanta/x.zip?dl=1&inline=false",
        "https://example.org/" + "2d77" * 10 + "/source/t/torchsparse/tiktoken/Qwen2VL7B/x.zip",
        "git+http://localhost:8080/repo@release.1/x",
        "https://example.org/get?id=12&key=${KEY}",
        "See 'http://127.0.0.1:8765/org/x', or https://example.org/a#usage.",
    ],
)
def test_an_ordinary_url_stays_whole(text):
    assert without_secrets(text, is_users_own=True) == text


def test_only_the_last_name_of_a_path_counts_as_a_file():
    name = "a1b2c3d4e5f6.zip"
    assert without_secrets(f"https://h/{name}/{name}") == f"https://h/***/{name}"


def test_a_variable_is_examined_once_for_each_value(monkeypatch):
    without_secrets("")
    examined = []
    monkeypatch.setattr("hubkernels.redaction.is_secret_variable", lambda name: not examined.append(name))
    for value in ("Firstword", "Firstword", "Secondword"):
        monkeypatch.setenv("DEPLOY_TOKEN", value)
        assert without_secrets(f"https://h/{value}") == "https://h/${DEPLOY_TOKEN}"
    assert examined == ["DEPLOY_TOKEN"] * 2
