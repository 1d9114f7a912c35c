"""A Space's files as people save them: reading the front matter and the app, and rewriting a line."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import write_files
from support.spaces import write_space

from hubkernels.errors import ProjectError
from hubkernels.spaces.checkout import is_space, read_checkout
from hubkernels.spaces.findings import front_matter_findings
from hubkernels.spaces.rewrite import Rewrite
from hubkernels.spaces.startup import read_app
from hubkernels.targets.hardware import find_hardware


@pytest.mark.parametrize(
    ("readme", "python", "complaint"),
    [
        ("---\nsdk: gradio\n---\npython_version: 3.12", "3.10", None),
        ("\ufeff\r\n--- \r\nsdk: gradio\r\npython_version: 3.12.12  # Ours.\r\n---", "3.12", None),
        ("---\nsdk: gradio\npython_version: '3.10'\ntags:\n- a\n---\n", "3.10", None),
        (
            "---\nsdk: gradio\npython_version: 3.10\n---\n",
            "3.10",
            "README.md:3: YAML reads 3.10 as the number 3.1",
        ),
        (
            "---\nsdk: gradio\npython_version: 3.11\n---\n",
            "3.11",
            "README.md:3: zerogpu has Python 3.10, 3.12",
        ),
        ("---\nsdk: docker\n---\n", "3.10", "[unchecked] README.md:2"),
        ("# A title\n", "3.10", "names no `sdk`"),
    ],
)
def test_the_front_matter_gives_the_python(tmp_path, readme, python, complaint):
    (write_space(tmp_path) / "README.md").write_bytes(readme.encode())
    checkout = read_checkout(tmp_path)
    found = list(front_matter_findings(checkout, find_hardware("zerogpu")))
    assert str(checkout.python) == python
    assert [complaint in str(each) for each in found] == ([True] if complaint else [])


@pytest.mark.parametrize("line", ["python_version: latest", "title: A: b"])
def test_front_matter_that_cannot_be_read_is_named(tmp_path, line):
    write_space(tmp_path, **{"README.md": f"---\nsdk: gradio\n{line}\n---\n"})
    with pytest.raises(ProjectError, match=r"README\.md:3: "):
        read_checkout(tmp_path)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('os.system("USE_CUDA=1 pip install -vv --no-build-isolation ./a ./b/")', [("pip", ["a", "b"])]),
        ('subprocess.check_call([sys.executable, "-m", "pip", "install", "-e", "a"])', [("pip", ["a"])]),
        ('subprocess.run(shlex.split("pip install x==1 -i https://u:p@h/simple"))', [("pip", ["x==1"])]),
        ('cmd = "cd /home/user/app/a && python setup.py install"; sh(cmd)', [("build", ["a"])]),
        ('subprocess.run(f"{sys.executable} setup.py build_ext", cwd="a", shell=True)', [("build", ["a"])]),
        ('os.chdir("a"); os.system("pip install .")', [("pip", ["a"])]),
        ('os.system("bash setup.sh")', [("toolkit", []), ("pip", ["a"])]),
        ('run(args=["pip", "install", os.path.join(os.path.dirname(__file__), "a")])', [("pip", ["a"])]),
        ('r = Path(__file__).resolve().parent; run("pip install .", cwd=str(r / "a"))', [("pip", ["a"])]),
        ('os.system("pip install {} {x}".format(os.getcwd() + "/a", x=y))', [("pip", ["a", "..."])]),
        (
            'pip.main(["install", "--no-binary", ":all:", "a-1-py3-none-any.whl"])',
            [("pip", ["a-1-py3-none-any.whl"])],
        ),
        ('os.system(f"pip install {os.path.dirname(x)}/a")', [("pip", [".../a"])]),
        ('os.system(f"pip install {name}")', [("pip", ["..."])]),
        ("from torch.utils.cpp_extension import load as jit; jit('x', [])", [("load", [])]),
        (
            'print("pip install ./a"); torch.load("x"); os.system("echo pip install x")  # os.system("make")',
            [],
        ),
    ],
)
def test_what_an_app_compiles_at_start_up(tmp_path, code, expected):
    script = "wget https://h/cuda_12.1.0_530.30.02_linux.run\ncd a\npip install \\\n  .\n"
    write_files(write_space(tmp_path), {"app.py": f"import os\n{code}\n", "setup.sh": script})
    found = read_app(read_checkout(tmp_path), []).lines
    assert [(each.kind, [t.removeprefix(f"{tmp_path}/") for t in each.targets]) for each in found] == expected
    assert all(each.label == "app.py:2" and "u:p" not in each.command for each in found)


LINES = st.lists(st.sampled_from(["a", "b == 1  # é", "", "# c \\", "d \\\n  >=2", "--pre"]), max_size=4)


@given(
    LINES,
    LINES,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_a_rewrite_keeps_every_other_byte(tmp_path_factory, before, after, ending, encoding, is_ended):
    def saved(line):
        return ("\n".join([*before, line, *after]) + "\n" * is_ended).replace("\n", ending).encode(encoding)

    root = tmp_path_factory.getbasetemp() / "rewritten"
    root.mkdir(exist_ok=True)
    (root / "requirements.txt").write_bytes(saved("old \\\n  ==1"))
    checkout = read_checkout(root)
    rewrite = Rewrite(checkout)
    rewrite.replace(next(line for line in checkout.requirements.lines if line.wanted.name == "old"), "new")
    rewrite.write()
    assert (root / "requirements.txt").read_bytes() == saved("new")


@pytest.mark.parametrize("text", ["a\r\nb", "a\r\nb\r\n", "a\r\nb \\"])
def test_an_added_line_stands_alone_and_ends_as_the_others_do(tmp_path, text):
    rewrite = Rewrite(read_checkout(write_space(tmp_path, text)))
    rewrite.append("c")
    rewrite.write()
    assert [str(line.wanted) for line in read_checkout(tmp_path).requirements.lines] == ["a", "b", "c"]
    assert (tmp_path / "requirements.txt").read_bytes().endswith(b"\r\nc\r\n")


def test_an_edit_during_the_builds_is_not_overwritten(tmp_path):
    rewrite = Rewrite(read_checkout(write_space(tmp_path, "a\n")))
    rewrite.append("c")
    (tmp_path / "requirements.txt").write_text("a\nb\n")
    with pytest.raises(ProjectError, match="edited meanwhile"):
        rewrite.write()
    assert (tmp_path / "requirements.txt").read_text() == "a\nb\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": "---\nsdk: gradio\n---\n", "examples/metadata.json": "{}"}, True),
        ({"README.md": "---\nsdk: gradio\n---\n", "build.toml": ""}, True),
        ({"app.py": "", "examples/metadata.json": "{}"}, True),
        ({"requirements.txt": ""}, True),
        ({"app.py": "", "requirements.txt": "", "build.toml": ""}, False),
        ({"requirements.txt": "", "build/torch-universal/metadata.json": "{}"}, False),
        ({"README.md": "---\ntags: [kernel]\n---\nsdk: none"}, False),
    ],
)
def test_sdk_or_the_app_makes_a_folder_a_space(tmp_path, files, expected):
    assert is_space(write_files(tmp_path, files)) == expected


def test_a_loop_of_links_and_a_huge_readme_get_clear_errors(tmp_path):
    write_space(tmp_path, "-r a.txt")
    (tmp_path / "a.txt").symlink_to("b.txt")
    (tmp_path / "b.txt").symlink_to("a.txt")
    (fault,) = read_checkout(tmp_path).requirements.faults.values()
    assert "Too many levels of symbolic links" in fault.cause
    os.truncate(tmp_path / "README.md", 3 << 30)
    assert is_space(tmp_path)
    with pytest.raises(ProjectError, match=r"README\.md is over 4 MB"):
        read_checkout(tmp_path)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("---\r\nsdk: gradio\r\n---\r\n---", '---\r\nsdk: gradio\r\npython_version: "3.10"\r\n---\r\n---'),
        ("\ufeff\n---\n---", '\ufeff\n---\npython_version: "3.10"\n---'),
        ("---\n--- \nText", '---\npython_version: "3.10"\n--- \nText'),
        ("# A title\n", '---\npython_version: "3.10"\n---\n# A title\n'),
    ],
)
def test_the_python_is_added_to_the_front_matter(tmp_path, before, after):
    (write_space(tmp_path) / "README.md").write_bytes(before.encode())
    rewrite = Rewrite(read_checkout(tmp_path))
    rewrite.set_python(rewrite.checkout.python)
    rewrite.write()
    assert (tmp_path / "README.md").read_bytes().decode() == after
