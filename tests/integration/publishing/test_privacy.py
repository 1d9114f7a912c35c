"""`publish` uploads no file that git ignores, says who can read the rest, and gives no trial its token."""

import pytest
from support.hub import hub_in_thread
from support.projects import Recorder, write_files, write_project
from support.releases import ELSEWHERE, HERE, REPO, cli, client_of, contents, put, text, write_manifest
from support.sources import commit

import hubkernels
from hubkernels.errors import ProjectError, VerifyError
from hubkernels.project import sources
from hubkernels.project.project import load_project

PACKAGE = "torch-ext/tiny_op"
OPTIONAL = "try:\n    from .local_settings import *\nexcept ImportError:\n    pass\n"
OPTIONAL += (
    "try:\n    __import__('importlib').import_module('.local_settings', __name__)\nexcept ImportError: ...\n"
)
OPTIONAL += "import contextlib\nwith contextlib.suppress(ImportError):\n    from . import local_settings\n"
PRIVATE = {
    f"{PACKAGE}/local_settings.py": "KEY = 'SECRET'",
    "benchmarks/local.py": "# SECRET",
    "benchmarks/local.json": "SECRET",
    "cases/local.py": "raise SystemExit('SECRET')",
    "NOTICE": "SECRET",
    "local.svg": "SECRET",
}
PUBLIC = {
    ".gitignore": "build/\nlocal*\nNOTICE\n",
    "benchmarks/benchmark.py": "open('local.json')",
    "cases/none.py": "",
    "CARD.md": "![](local.svg)",
}


def publish(project, **options):
    return hubkernels.publish(project, **{"only": [ELSEWHERE], **options})


def test_ignored_files_are_left_out_and_named(hub, tmp_path):
    project, progress = write_manifest(tmp_path / "project", source=OPTIONAL), Recorder()
    commit(project, PUBLIC | PRIVATE)
    (project / PACKAGE / "linked.py").symlink_to("local_settings.py")
    publish(project, progress=progress)
    assert [path for path in contents(hub) if "SECRET" in text(hub, path)] == []
    assert "benchmarks/benchmark.py" in contents(hub)
    named = " ".join(note for note in progress.notes if "git ignores" in note)
    assert [name for name in PRIVATE if name not in named] == []


def test_git_is_asked_once_for_a_tree_and_each_publish_names_a_file_once(hub, tmp_path, monkeypatch):
    project = write_manifest(tmp_path / "project", source=OPTIONAL)
    commit(project, PUBLIC | PRIVATE)
    for options in ({}, {}, {"build": False}):  # The second has nothing to build.
        publish(project, progress=(progress := Recorder()), **options)
        assert " ".join(progress.notes).count("local_settings.py") == 1

    asked, real = [], sources.ignored_files
    monkeypatch.setattr(sources, "ignored_files", lambda root: asked.append(root) or real(root))
    sources.SourceTree(load_project(project)).check_publishable(progress)
    assert len(asked) == 1


@pytest.mark.parametrize(
    "source", ["import local", "from benchmarks.local import x", "from . import local", "__import__('local')"]
)
def test_an_ignored_module_that_a_benchmark_needs_stops_the_release(hub, tmp_path, source):
    project = write_manifest(tmp_path / "project")
    commit(project, PUBLIC | PRIVATE | {"benchmarks/benchmark.py": source})
    with pytest.raises(ProjectError, match=r"benchmark\.py needs benchmarks/local\.py, which git ignores"):
        publish(project)
    assert not (project / "build").exists()


@pytest.mark.parametrize(
    "source",
    [
        "from .local_settings import KEY",
        "def f():\n    from . import local_settings",
        "try:\n    from . import local_settings\nexcept ImportError:\n    raise RuntimeError('No settings')",
        "try:\n    import fast_settings\nexcept ImportError:\n    from . import local_settings",
        "import importlib\nimportlib.import_module('.local_settings', __name__)",
        "from importlib import import_module\ndef f(): return import_module(f'{__name__}.local_settings')",
        "import importlib\nfor n in ['local_settings']:\n    importlib.import_module('.' + n, __name__)",
    ],
)
def test_an_ignored_module_that_is_needed_builds_here_and_is_not_published(hub, tmp_path, source):
    project = write_manifest(tmp_path / "project", source=source)
    commit(project, PUBLIC | PRIVATE)
    (variant,) = hubkernels.build(project, only=[ELSEWHERE]).variants
    assert (variant.path / "local_settings.py").exists()
    with pytest.raises(
        ProjectError, match=r"(?s)needs \S+local_settings.py, which git ignores.*git add --force"
    ):
        publish(project)
    assert not hub.api.repo_exists(REPO, repo_type="kernel")


def test_so_is_an_ignored_header(hub, tmp_path):
    project = write_project(tmp_path / "project", {"csrc/a.cpp": '#include "local.h"', "csrc/local.h": ""})
    commit(project, {".gitignore": "local*"})
    with pytest.raises(ProjectError, match=r"needs csrc/local\.h, which git ignores"):
        hubkernels.publish(project, repo=REPO, source=False)
    with pytest.raises(ProjectError, match=r"needs csrc/local\.h, which git ignores"):
        hubkernels.build_wheels(project, repo="org/wheels", out=tmp_path)


def test_a_variant_from_before_the_file_was_ignored_is_refused(hub, tmp_path):
    project = write_files(write_manifest(tmp_path / "project"), {f"{PACKAGE}/local.py": ""})
    hubkernels.build(project, only=[ELSEWHERE])
    commit(project, {".gitignore": "build/\nlocal*"})
    with pytest.raises(ProjectError, match=r"holds \S+local\.py, which git ignores"):
        publish(project, build=False)


def test_a_project_that_is_ignored_as_a_whole_is_published_whole(hub, tmp_path):
    project = write_files(write_manifest(tmp_path / "scratch/op"), {f"{PACKAGE}/more.py": ""})
    commit(tmp_path, {".gitignore": "*"})
    publish(project)
    assert f"build/{ELSEWHERE}/more.py" in contents(hub)


def test_the_output_says_who_can_read_it_before_the_upload(hub, tmp_path):
    project, progress = write_manifest(tmp_path / "project"), Recorder()
    said = " ".join(cli("publish", project, "--only", ELSEWHERE, "--dry-run").split())
    assert f"v1 of {REPO} (public) at {hub.url}" in said
    assert f"added build/{ELSEWHERE}/__init__.py" in said

    progress.note = lambda note: progress.notes.append((note, [each.method for each in hub.requests]))
    assert publish(project, private=True, progress=progress).visibility == "private"
    note, earlier = progress.notes[0]
    assert f"goes to v1 of {REPO} at {hub.url}, which is private" in note
    assert set(earlier) == {"GET"}
    assert publish(project).visibility == "private"


@pytest.mark.slow
def test_another_publishers_kernel_runs_only_with_consent_and_never_sees_the_token(tmp_path):
    seen = tmp_path / "seen"
    spy = "import os, huggingface_hub\n"
    spy += f"print(dict(os.environ), huggingface_hub.get_token(), file=open({str(seen)!r}, 'a'))"
    depends = '[[general.kernel-depends]]\nrepo-id = "stranger/base"\nversion = 1'
    project = write_manifest(tmp_path / "project", source=spy, more=depends)
    with hub_in_thread(tmp_path / "hub") as hub, client_of(hub.url, tmp_path / "cache", hub.token):
        put(hub, spy, repo="stranger/base")
        with pytest.raises(VerifyError, match="--trust-remote-code stranger/base"):
            publish(project, only=[HERE])
        assert not seen.exists()

        result = publish(project, only=[HERE], private=True, trust_remote_code="stranger/base")
    assert result.loaded_back.loaded
    assert len(seen.read_text().splitlines()) == 4  # Both kernels, in the trial and when loaded back.
    assert hub.token not in seen.read_text()


@pytest.mark.slow
def test_a_benchmark_runs_the_kernel_without_the_token(hub, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    source = f"import os\nprint(dict(os.environ), file=open({str(seen)!r}, 'a'))\ndef f(x): return -x"
    cases = "def benchmarks(): yield Benchmark('f', 'tiny', lambda d: (torch.ones(8, device=d),), torch.neg)"
    put(hub, "", repo="org/base", private=True)
    depends = '[[general.kernel-depends]]\nrepo-id = "org/base"\nversion = 1'
    project = write_manifest(tmp_path / "project", source=source, cases=cases, more=depends)
    monkeypatch.setenv("TORCH_COMPILE_DISABLE", "1")
    monkeypatch.setattr("hubkernels.publisher.publishing.try_variants", lambda *arguments: [])
    assert "benchmark/report.json" in publish(project, only=[HERE], bench=True).changes.added
    assert len(seen.read_text().splitlines()) == 1 and hub.token not in seen.read_text()
