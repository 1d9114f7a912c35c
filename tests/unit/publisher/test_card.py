import json

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.releases import write_manifest

from hubkernels.errors import ProjectError
from hubkernels.golden.reference import make_golden
from hubkernels.interface.model import Interface, Symbol
from hubkernels.interface.reading import read_interface
from hubkernels.project.manifest import General
from hubkernels.project.project import load_project
from hubkernels.publisher.card import CardFacts, write_card
from hubkernels.publisher.example import usage_example
from hubkernels.publisher.template import read_template
from hubkernels.release.card import pin_to_revision
from hubkernels.release.folder import PublishedFolder
from hubkernels.release.runs_on import where_it_runs


def variant(name, size, architectures):
    metadata = json.dumps({"backend": {"archs": architectures}}).encode()
    return PublishedFolder(name, {f"build/{name}/metadata.json": size}, lambda path: metadata)


CUDA = variant("torch-stable-abi210-cu128-x86_64-linux", 2_500_000, ("8.0", "9.0+PTX"))


def card(interface, license="MIT", variants=(CUDA,), template=None):
    general = General(name="tiny-op", version=1, license=license, backends=["cpu"])
    return write_card(CardFacts("org/tiny-op", general, interface, variants, "pass"), template).decode()


def structure(markdown):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [(token.type, {child.type for child in token.children or ()} - {"text"}) for token in tokens]


@given(st.lists(st.sampled_from([*'`*_[]()<>|#-+=~!&\\"\n 1.a', "```", "<b>", "---", "&lt;"])).map("".join))
def test_an_authors_text_never_becomes_markup(text):
    def written(text):
        interface = Interface(
            {"f": Symbol("function", ("(x)",), (), " ".join(text.split())), text: Symbol("value")}, text
        )
        return card(interface, text, [variant(text, 1, (text,))])

    if text.strip():
        assert structure(written(text)) == structure(written("plain"))


@pytest.mark.parametrize(
    ("license", "expected"),
    [
        ("Apache-2.0", {"license": "apache-2.0"}),
        ("MIT OR Apache-2.0", {"license": "other", "license_name": "mit-or-apache-2.0"}),
        ("x\n---\ny: z", {"license": "other", "license_name": "x-y-z"}),
    ],
)
def test_front_matter(license, expected):
    front = card(Interface({}), license).split("\n---\n")[0]
    assert yaml.safe_load(front) == {"library_name": "kernels", **expected}


def test_the_card_answers_a_visitors_questions_before_it_lists_signatures():
    operator = Symbol("function", operator="relu", schema="(Tensor x) -> Tensor")
    text = card(Interface({"relu": operator}, "Rectifies."))
    order = ["Rectifies.", "## Usage", "Hopper (H100, H200)", "\nrelu(Tensor x) -> Tensor", CUDA.name]
    assert sorted(order, key=text.index) == order and text.count("H100") == 1
    assert "| torch 2.10 and later | CUDA 12.8 | x86_64 linux | 8.0, 9.0+PTX | 2.5 MB |" in text


def test_where_it_runs_claims_no_combination_that_is_missing():
    variants = [
        variant("torch29-cxx11-cu126-x86_64-linux", 1, ("7.0", "9.0")),
        variant("torch210-cxx11-cu126-x86_64-linux", 1, ("7.0", "9.0")),
        variant("torch210-cxx11-cu130-x86_64-linux", 1, ("9.0", "12.0+PTX")),
        variant("torch-stable-abi210-cpu-x86_64-linux", 1, ()),
        variant("torch-stable-abi210-cpu-aarch64-linux", 1, ()),
    ]
    assert where_it_runs(variants).splitlines() == [
        "- **NVIDIA GPUs:** Hopper (H100, H200)",
        "- **NVIDIA GPUs, only with CUDA 12.6:** Volta (V100), Turing (T4, RTX 20)",
        "- **NVIDIA GPUs, only with CUDA 13.0:** Blackwell (RTX 50, RTX PRO 6000), later generations",
        "- **CUDA:** torch 2.9 with CUDA 12.6 on x86_64 linux;"
        " torch 2.10 with CUDA 12.6, 13.0 on x86_64 linux",
        "- **CPU:** torch 2.10 and later on aarch64 linux or x86_64 linux",
    ]


def test_a_shared_binary_claims_no_gpu_that_cuda_13_has_dropped():
    names = [f"torch-stable-abi210-cu{cuda}-x86_64-linux" for cuda in (128, 130)]
    text = where_it_runs([variant(name, 1, ("7.0", "9.0")) for name in names])
    assert "only with CUDA 12.8:** Volta (V100)\n" in text


def test_a_template_gets_upstreams_variables_and_ours_and_keeps_its_front_matter():
    symbols = {"VERSION": Symbol("value"), "f": Symbol("function", ("(x)",)), "layers.F": Symbol("layer")}
    template = (
        "---\ntags: [mine]  # Why.\n{% if license %}license: {{ license }}\n{% endif %}---\n"
        "{{ repo_id }} {{ version }} {{ functions }} {{ layers }} {{ has_benchmark }} <{{ upstream }}>\n"
        "{% if of_a_later_upstream %}\nNever.\n{% endif %}\n{{ runs_on }}\n"
    )
    assert card(Interface(symbols), template=template) == (
        "---\ntags: [mine]  # Why.\nlicense: mit\n---\n"
        f"org/tiny-op 1 ['f', 'VERSION'] ['F'] False <>\n{where_it_runs([CUDA])}\n"
    )
    assert card(Interface({}), template="Mine.") == "---\nlibrary_name: kernels\nlicense: mit\n---\n\nMine."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n{{ repoid }}", "line 2: .*'repoid' is undefined(.|\n)*repo_id"),
        ("\n{% if %}", "line 2: Expected an expression"),
        ("{{ cycler.__init__.__globals__ }}", "unsafe"),
        ("{% include 'build.toml' %}", "TemplateNotFound"),
        ("{{ 'a' * 10**10 }}", "too much memory"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}a{% endfor %}{% endfor %}", "more than 256"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "within 1 s"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
        ("a" * 300_000, "more than 256"),
        ("---\na: [\n---\n", "not YAML"),
        ("---\n- a\n---\n", "no keys"),
        ("caf\udce9", "not UTF-8"),
        (" \n", "is empty"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_template_is_a_clear_error(tmp_path, monkeypatch, content, message):
    if "within" in message:
        monkeypatch.setattr("hubkernels.publisher.template.RENDER_SECONDS", 1)
    (write_manifest(tmp_path) / "CARD.md").write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(ProjectError, match=f"CARD.md(.|\n)*{message}"):
        card(Interface({}), template=read_template(load_project(tmp_path)))


@pytest.mark.parametrize(
    ("call", "pinned"),
    [
        (
            'get_kernel("org/op", version=1, backend="cpu")',
            'get_kernel("org/op", revision="x", backend="cpu")',
        ),
        ("get_kernel(\n  'org/op',\n  revision='v1',\n)", "get_kernel(\n  'org/op', revision=\"x\",\n)"),
        ('get_kernel("org/op")', 'get_kernel("org/op", revision="x")'),
        ('get_kernel("org/op2", version=1)', 'get_kernel("org/op2", version=1)'),
    ],
)
def test_an_example_is_pinned_to_a_revision(call, pinned):
    assert pin_to_revision(call, "org/op", "x") == pinned


SOURCE = """
def fill(out, x): out.copy_(x)
def pick(device, index, *, scale=None): return device[index] * scale[0]
def total(x): return sum(x)
"""


@pytest.mark.parametrize(("repo_id", "main"), [("org/tiny-op", "fill"), ("org/total", "total")])
def test_the_example_calls_the_main_function(tmp_path, repo_id, main):
    cases = """
        def cases():
            yield Case("total", torch.sum, (torch.ones(2),))
            yield Case("fill", lambda out, x: out.copy_(x), (torch.empty(2), torch.ones(2)))
    """
    golden = tmp_path / "golden.safetensors"
    golden.write_bytes(make_golden(write_manifest(tmp_path, cases=cases)))
    interface = read_interface({"__init__.py": SOURCE.encode()}.get)
    assert f"= kernel.{main}(" in usage_example(repo_id, "v1", golden, interface, ["torch-cpu"])


@pytest.mark.parametrize(
    ("case", "last_line"),
    [
        (
            "'fill', lambda out, x: out.copy_(x), (torch.empty(2), torch.randn(2))",
            "result = kernel.fill(out, x)",
        ),
        (
            "'pick', lambda x, i, scale: x, (torch.ones(4), torch.tensor([3])), {'scale': (float('inf'),)}",
            'result = kernel.pick(device_, index, scale=(float("inf"),))',
        ),
        ("'total', sum, ([torch.randn(()).half()],)", "result = kernel.total([torch.randn((), dtype="),
        ("'total', torch.sum, (torch.arange(99),)", "help(kernel.fill)"),
        ("'total', torch.sum, (torch.randn(2),), devices=['cuda']", "help(kernel.fill)"),
    ],
)
def test_the_example_runs_as_written(tmp_path, monkeypatch, case, last_line):
    golden = tmp_path / "golden.safetensors"
    golden.write_bytes(make_golden(write_manifest(tmp_path, cases=f"def cases(): yield Case({case})")))
    interface = read_interface({"__init__.py": SOURCE.encode()}.get)
    example = usage_example("org/tiny-op", "dev", golden, interface, ["torch-cpu"])
    assert example.splitlines()[-1].startswith(last_line) and 'revision="dev"' in example

    kernel = type(torch)("kernel")
    exec(SOURCE, vars(kernel))
    monkeypatch.setattr("kernels.get_kernel", lambda *arguments, **options: kernel)
    exec(example, {})
