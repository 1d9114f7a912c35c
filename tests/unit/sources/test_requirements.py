"""requirements.txt as people save it, with pip's own reader as the judge where it has a verdict."""

from pathlib import Path

import pytest
import setuptools  # noqa: F401 (torch's test helpers need it, and it cannot be imported after pip.)
from hypothesis import given, settings
from hypothesis import strategies as st
from pip._internal.req.req_file import parse_requirements

from hubkernels.errors import UsageError
from hubkernels.redaction import without_secrets
from hubkernels.sources.requirement import parse_wanted
from hubkernels.sources.requirements_file import read_requirements
from hubkernels.targets.version import Version

SAMPLE = """\
# Models \\
--extra-index-url https://example.org/whl/cu130
einops==0.7.0  # Pinned.
rembg[gpu] >= 2.0 ; sys_platform != 'darwin'

git+https://example.org/a/b.git@v1#subdirectory=bindings/torch
numpy==1.26.4 \\
    --hash=sha256:aa \\
    --hash=sha256:bb
-e ./ext
"""


def read(tmp_path, content, **options):
    path = tmp_path / "requirements.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_requirements(path, base=tmp_path, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_as_pip_reads_it_however_it_was_saved(tmp_path, encoding, ending):
    found = read(tmp_path, SAMPLE.replace("\n", ending).encode(encoding))
    pips = list(parse_requirements(str(tmp_path / "requirements.txt"), session=None))
    assert [str(line.wanted) for line in found.lines] == [
        each.requirement.split(";")[0].strip() for each in pips
    ]
    assert [(line.number, line.last) for line in found.lines] == [(3, 3), (4, 4), (6, 6), (7, 9), (10, 10)]
    assert found.lines[0].comment == "Pinned."
    assert found.lines[3].wanted.hashes == ("sha256:aa", "sha256:bb")
    assert found.lines[4].wanted.editable
    assert found.index_options == ("--extra-index-url=https://example.org/whl/cu130",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Flash_Attn>=2", {"kind": "index", "name": "flash-attn"}),
        ("git+ssh://git@h/a/b.git", {"kind": "vcs", "location": "git+ssh://git@h/a/b.git", "revision": None}),
        (
            "x[a]@git+https://h/b@dev/1#subdirectory=s",
            {"name": "x", "revision": "dev/1", "subdirectory": "s"},
        ),
        ("git+https://h/b.git#egg=X_y&subdirectory=s", {"name": "x-y", "location": "git+https://h/b.git"}),
        ("git+file:///srv/b@v1", {"kind": "vcs", "location": "git+file:///srv/b", "revision": "v1"}),
        ("https://h/x-1%2Bcu130-py3-none-any.whl#sha256=ab", {"is_wheel": True, "hashes": ("sha256:ab",)}),
        ("https://h/a;b.zip ; os_name == 'posix'", {"kind": "url", "location": "https://h/a;b.zip"}),
        ("./my ext/[fast]", {"kind": "path", "location": "/space/my ext", "extras": {"fast"}}),
        ("x-1-py3-none-any.whl", {"kind": "path", "name": "x", "is_wheel": True}),
        ("x @ file:///opt/my%20x", {"kind": "path", "location": "/opt/my x"}),
    ],
)
def test_each_form_of_requirement(text, expected):
    wanted = parse_wanted(text, Path("/space"))
    assert {name: getattr(wanted, name) for name in expected} == expected


def test_markers_are_for_the_target_and_not_for_this_machine(tmp_path):
    wanted = parse_wanted("x; python_version < '3.11' and platform_machine == 'x86_64'", tmp_path)
    assert wanted.applies(Version(3, 10))
    assert not wanted.applies(Version(3, 12))


def test_included_files_are_followed_and_a_loop_is_named(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text("a\n-c limits.txt\n-r ../requirements.txt\n")
    (tmp_path / "more/limits.txt").write_text("torch==2.9.1\n")
    found = read(tmp_path, "-rmore/base.txt\nb\n", keep_faults=True)
    assert [line.wanted.name for line in found.lines] == ["a", "b"]
    assert [line.wanted.name for line in found.constraints] == ["torch"]
    assert [(place.number, "includes itself" in error.cause) for place, error in found.faults.items()] == [
        (3, True)
    ]


@pytest.mark.parametrize(
    "line",
    ["flash-attn --no-build-isolation", "torch=2.8", "pip install x", "-r missing.txt", "git+https://h/b@"],
)
def test_a_line_that_pip_refuses_is_named(tmp_path, line):
    with pytest.raises(UsageError, match=r"requirements\.txt:2: "):
        read(tmp_path, f"einops\n{line}\n")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("git+https://me:SECRET@h/b@v1", "git+https://h/b@v1"),
        ("x @ git+https://SECRET@h/b", "x @ git+https://h/b"),
        ("https://me:SEC@RET@h/b.zip?ref=v1&token=SECRET#sha256=ab", "https://h/b.zip?ref=v1#sha256=ab"),
        ("git+https://me:${TOKEN}@h/b", "git+https://me:${TOKEN}@h/b"),
        ("git+https://me:SECRET%2F2@h:80/b@v1", "git+https://h:80/b@v1"),
        ("git+ssh://git@h/b", "git+ssh://git@h/b"),
    ],
)
def test_a_secret_reaches_only_the_location(tmp_path, monkeypatch, text, shown):
    monkeypatch.setenv("TOKEN", "SECRET")
    wanted = parse_wanted(text, tmp_path)
    assert str(wanted) == without_secrets(text) == shown
    assert "SECRET" not in repr(wanted)
    assert "SECRET" in wanted.location or "ssh" in text


PIECES = [
    "x",
    "==1",
    " ",
    ";",
    "@",
    "#",
    "\\",
    "\n",
    "-e",
    "-r",
    "--hash",
    "[",
    "]",
    "'",
    "./",
    "git+",
    ".whl",
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, "https://u:SECRET@h/"]), max_size=8))
def test_any_line_is_read_or_refused_with_no_secret(tmp_path_factory, pieces):
    found = read(tmp_path_factory.getbasetemp(), "".join(pieces), keep_faults=True)
    assert "SECRET" not in " ".join(
        [*map(str, found.faults.values()), *(str(each.wanted) for each in found.lines)]
    )
