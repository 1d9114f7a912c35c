import pytest
from support.projects import write_files

from hubkernels.errors import ProjectError
from hubkernels.sources.package import open_source
from hubkernels.wheel.privacy import refuse_outside_links

OUTSIDE = {
    "secret.txt": "first line\r\nsecond line\r\n",
    "folder/deep/a.py": "KEY = 1",
    "folder/empty.py": "",
}


@pytest.fixture
def root(tmp_path):
    write_files(tmp_path / "outside", OUTSIDE)
    files = {".git": "", "LICENSE": "free", "shared/note": "", "python/setup.py": ""}
    return write_files(tmp_path / "repo", files) / "python"


def check(root, packed, compiled=()):
    wheel = write_files(root.parents[1] / "wheel", {"pkg/__init__.py": "", **packed})
    refuse_outside_links(open_source(root), wheel, compiled)


@pytest.mark.parametrize(
    ("link", "target", "packed"),
    [
        ("a.txt", "secret.txt", {"pkg/renamed.txt": OUTSIDE["secret.txt"]}),
        ("README.md", "secret.txt", {"a-1.dist-info/METADATA": "Name: a\n\nfirst line\nsecond line\n"}),
        ("vendor", "folder", {"pkg/third/deep/a.py": "KEY = 1"}),
        ("../shared/inner", "folder", {"pkg/shared/inner/deep/a.py": "KEY = 1"}),
    ],
)
def test_content_from_outside_is_found(root, tmp_path, link, target, packed):
    (root / "shared").symlink_to("../shared")
    (root / link).symlink_to(tmp_path / "outside" / target)
    with pytest.raises(ProjectError, match=f"{link.removeprefix('..')} links to a place outside"):
        check(root, packed)


def test_so_is_a_compiled_source(root, tmp_path):
    (root / "csrc").symlink_to(tmp_path / "outside/folder")
    with pytest.raises(ProjectError, match="csrc links to a place outside"):
        check(root, {}, [root / "csrc/a.cpp"])


def test_links_that_stay_in_the_checkout_or_out_of_the_wheel_are_fine(root, tmp_path):
    links = {"LICENSE": "../LICENSE", "data": tmp_path / "outside/folder", "gone": "/no/such", "up": ".."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    check(root, {"a-1.dist-info/LICENSE": "free", "pkg/empty.py": "", "pkg/deep/a.py": "KEY = 2"})
