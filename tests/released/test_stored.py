"""A hub directory, a release, golden vectors and a benchmark report of each earlier release open whole."""

import hashlib
import json
from pathlib import Path

import pytest
from huggingface_hub import HfApi

import hubkernels
from hubkernels.benchmark.report import read_report
from hubkernels.errors import ReleaseError
from hubkernels.server import embedded_hub

REPO = "org/double"


def read_revision(hub, revision, folder):
    api, where = HfApi(endpoint=hub.url, token=hub.token), {"revision": revision, "repo_type": "kernel"}
    files = {}
    for path in api.list_repo_files(REPO, **where):
        file = Path(api.hf_hub_download(REPO, path, local_dir=folder, **where))
        files[path] = hashlib.sha256(file.read_bytes()).hexdigest()
    return {"commits": [each.commit_id for each in api.list_repo_commits(REPO, **where)], "files": files}


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def test_every_revision_and_the_token_are_there(stored, expected, tmp_path):
    with embedded_hub(stored / "hub") as hub:
        for revision, record in expected["revisions"].items():
            assert read_revision(hub, revision, tmp_path / revision) == record
        assert HfApi(endpoint=hub.url).whoami(token=expected["token"])["name"] == "ci"
    report = read_report(tmp_path / "v1/benchmark/report.json")
    assert json.loads(report.to_json()) == json.loads((tmp_path / "v1/benchmark/report.json").read_text())


def test_the_release_passes_check_and_its_golden_vectors(stored):
    assert hubkernels.check(REPO, hub=stored / "hub").passed
    results = hubkernels.verify(REPO, hub=stored / "hub", device="cpu").results
    assert [(each.function, each.backward, each.status) for each in results] == [("double", True, "passed")]


def test_it_rolls_back_to_its_first_release(stored, expected):
    result = hubkernels.rollback(REPO, hub=stored / "hub")
    assert result.restored == expected["revisions"]["first"]["commits"][0]


def test_it_takes_an_update_and_guards_its_users(stored):
    package = stored / "double/torch-ext/double/__init__.py"
    package.write_text(package.read_text().replace("2 * x", "x * 2"))
    result = hubkernels.publish(stored / "double", repo=REPO, hub=stored / "hub")
    assert set(result.variants.values()) == {"changed"}
    package.write_text(package.read_text().replace("(x)", "(y)").replace("x *", "y *"))
    with pytest.raises(ReleaseError, match="no longer takes x"):
        hubkernels.publish(stored / "double", repo=REPO, hub=stored / "hub")
