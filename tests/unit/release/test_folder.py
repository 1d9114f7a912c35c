import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from support.python_kernel import write_variant

from hubkernels.interface.reading import interface_of
from hubkernels.release.folder import PublishedFolder, VariantFolder, VariantMetadata, find_variants

KEYS = st.sampled_from(["name", "id", "version", "backend", "archs", "hubkernels", "source"])
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["8.0", "gfx942"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
)


@given(VALUES)
def test_any_metadata_is_refused_or_has_fields_of_the_right_types(document):
    metadata = None
    with suppress(ValueError):
        metadata = VariantMetadata.parse(json.dumps(document))
    assert (metadata is not None) == isinstance(document, dict)
    if metadata:
        assert all(isinstance(each, str) for each in (metadata.name, metadata.id, *metadata.architectures))
        assert isinstance(metadata.version, int | None) and isinstance(metadata.source, str | None)
        assert {str(each) for each in metadata.cuda_architectures} <= {"8.0"}


def test_a_published_variant_reads_like_its_folder_and_fetches_only_what_its_api_needs(tmp_path):
    files = {"tiny_op/__init__.py": "from .a import f", "tiny_op/a.py": "def f(x): ...", "tiny_op/b.py": ""}
    local = VariantFolder(write_variant(tmp_path / "build" / "torch-cuda", files, archs=["9.0", "8.0"]))
    sizes = {f"build/torch-cuda/{name}": size for name, size in local.files.items()} | {"README.md": 5}
    fetched = []

    def fetch(path):
        fetched.append(path.rpartition("/")[2])
        return (tmp_path / path).read_bytes()

    published = PublishedFolder("torch-cuda", sizes, fetch)
    assert (published.files, published.metadata) == (local.files, local.metadata)
    assert interface_of(published) == interface_of(local)
    assert list(interface_of(local).symbols) == ["f"]
    assert fetched == ["metadata.json", "__init__.py", "a.py"]


def test_artifacts_are_found_only_at_the_depth_asked_for(tmp_path):
    write_variant(tmp_path / "job-1" / "build" / "torch-cpu", {"__init__.py": ""})
    write_variant(tmp_path / "job-2" / "torch-cuda", {"__init__.py": ""})
    (tmp_path / "job-2" / "sdk").mkdir()  # It has lost its files.
    assert find_variants(tmp_path) == []
    assert [each.name for each in find_variants(tmp_path, depth=3)] == ["torch-cpu", "sdk", "torch-cuda"]
