"""A version's users keep their results, their layers' contract and their share of new code."""

import pytest
from support.projects import write_project
from support.releases import ELSEWHERE, HERE, REPO, branches, release, write_build, write_manifest

import hubkernels
from hubkernels.errors import ReleaseError
from hubkernels.project.selection import select

NORM = "def norm(x, weight): return x * {}"
CASE = "def cases(): yield Case('norm', lambda x, weight: x * {}, (torch.randn({size}), torch.randn({size})))"


def publish_norm(project, variant, formula, size=4, **options):
    write_manifest(project, source=NORM.format(formula), cases=CASE.format(formula, size=size))
    return hubkernels.publish(project, only=[variant], **options)


def test_the_branchs_golden_vectors_are_replayed(hub, tmp_path):
    publish_norm(tmp_path / "project", ELSEWHERE, "weight")
    before = branches(hub)
    with pytest.raises(ReleaseError, match=r"golden vectors fail(.|\n)*norm .* is wrong(.|\n)*version = 2"):
        publish_norm(tmp_path / "project", HERE, "(1 + weight)", size=5)
    assert branches(hub) == before


def test_where_no_variant_runs_the_vectors_are_compared(hub, tmp_path):
    project = tmp_path / "project"
    publish_norm(project, ELSEWHERE, "weight")
    with pytest.raises(ReleaseError, match="norm"):
        publish_norm(project, ELSEWHERE, "(1 + weight)")
    assert publish_norm(project, ELSEWHERE, "(0 + weight)", size=5).changes
    assert publish_norm(project, ELSEWHERE, "(1 + weight)", size=5, allow_breaking=True).changes


@pytest.mark.parametrize("read", ["self.eps", "getattr(self, 'eps', 1e-6)"])
def test_a_layers_attributes_are_part_of_its_api(hub, tmp_path, read):
    project = write_manifest(tmp_path / "project", source="from . import layers")

    def publish(read):
        layer = f"from torch import nn\nclass Norm(nn.Module):\n    def forward(self, x): return x + {read}"
        (project / "torch-ext/tiny_op/layers.py").write_text(layer)
        return hubkernels.publish(project, only=[ELSEWHERE])

    publish("self.variance_epsilon")
    with pytest.raises(ReleaseError, match=r"layers.Norm now .* self.eps"):
        publish(read)
    assert publish("self.variance_epsilon * getattr(self, 'scale', 1)").changes


def names(*stems):
    return [f"torch{stem}-x86_64-linux" for stem in stems]


def test_stable_abi_variants_over_aten_ones_leave_nobody_with_older_code(hub):
    old, stable = names("29-cxx11-cu128", "211-cxx11-cu128"), names("-stable-abi210-cu128")
    release(hub, "", old, built_from="1")
    with pytest.raises(ReleaseError, match=f"users of {old[0]} would go on getting older code") as error:
        release(hub, "", stable, built_from="2")
    assert old[1] not in str(error.value)

    hub.notes.clear()
    # The same source, a part of a matrix, and a pruning are allowed. The last two say who is affected.
    release(hub, "", stable, built_from="1", dry_run=True)
    assert hub.notes == []
    release(hub, "", stable, built_from="2", is_partial=True, dry_run=True)
    assert f"may still load: {old[1]}." in hub.notes[0] and f"go on loading: {old[0]}." in hub.notes[1]
    release(hub, "", stable, built_from="2", prune=True, dry_run=True)
    assert hub.notes[2].endswith(f"no such variant: {old[0]}")

    release(hub, "", [old[0], *stable], built_from="2")
    assert old[1] in hub.notes[3] and old[0] not in hub.notes[3]  # Older clients still pick it.


def test_an_update_goes_up_shard_by_shard(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("hubkernels.publisher.publishing.try_variants", lambda *arguments: [])
    for source in ("VALUE = 1", "VALUE = 2"):
        project = write_manifest(tmp_path / "project", source=source)
        results = [hubkernels.publish(project, repo=REPO, shard=f"{part}/2") for part in (1, 2)]
    assert [sorted(each.variants.values()) for each in results] == [["changed", "kept"]] * 2
    assert not hubkernels.publish(project).changes


def test_an_addition_need_not_reach_aten_variants_that_nobody_picks(hub):
    release(hub, "def f(): ...", names("211-cxx11-cu128"), built_from="1")
    release(hub, "def f(): ...\ndef g(): ...", names("-stable-abi210-cu128"), built_from="2")
    assert any("may still load: torch211" in note for note in hub.notes)


def test_aten_variants_do_not_go_up_behind_stable_abi_ones_of_older_code(hub):
    stable, aten = names("-stable-abi210-cu128"), names("211-cxx11-cu128")
    release(hub, "", stable, built_from="1")
    with pytest.raises(ReleaseError, match="clients would prefer it to the new ATen variants"):
        release(hub, "", aten, built_from="2")
    assert release(hub, "", aten, built_from="2", prune=True).plan.variants[stable[0]] == "pruned"


class Planned(Exception):
    pass


@pytest.mark.parametrize(
    ("options", "older"),
    [
        ({}, ["28-cxx11-cu126", "29-cxx11-cu129"]),
        ({"prune": True}, ["28-cxx11-cu126", "29-cxx11-cu129"]),
        ({"prune": True, "torch": "2.10"}, []),
    ],
)
def test_the_branchs_variants_for_an_older_torch_are_built_again(hub, tmp_path, monkeypatch, options, older):
    def stop(project, progress, **options):  # The build would download a torch for each.
        raise Planned(select(project.manifest, project.override(**options).settings))

    release(hub, "", names("28-cxx11-cu126", "29-cxx11-cu129", "211-cxx11-cu128"), built_from="1")
    monkeypatch.setattr("hubkernels.builder.build", stop)
    with pytest.raises(Planned) as caught:
        hubkernels.publish(write_project(tmp_path / "op", backend="cuda", torch=""), repo=REPO, **options)
    (selection,) = caught.value.args
    stable = [f"-stable-abi210-cu{cuda}" for cuda in (126, 128, 130)]
    assert [each.variant.name for each in selection.targets] == names(*stable, *older)
    assert not selection.skipped


def test_a_build_from_elsewhere_does_not_prune_an_older_torchs_variants(hub, tmp_path):
    release(hub, "", names("29-cxx11-cpu"), built_from="1")
    project = write_build(write_project(tmp_path / "op", torch=""), "", names("-stable-abi210-cpu"))
    with pytest.raises(ReleaseError, match="would leave the users of torch29"):
        hubkernels.publish(project, repo=REPO, build=False, prune=True)
