import json
import shutil

import pytest
import safetensors.torch
import torch
from support.findings import forbid_listing
from support.python_kernel import write_project

import hubkernels
from hubkernels.errors import LoadError, ProjectError, UsageError, VerifyError
from hubkernels.golden.changes import changed_results
from hubkernels.golden.compare import difference
from hubkernels.golden.loading import Kernel
from hubkernels.golden.reference import make_golden
from hubkernels.golden.vectors import load_vectors
from hubkernels.golden.verification import verify, verify_vectors

CASES = """
    def reference(x, scale, out=None):
        result = x.sin() * scale
        return result if out is None else out.copy_(result)

    def cases():
        for dtype in torch.float32, torch.bfloat16:
            x = torch.randn(5, 40, dtype=dtype)[:, 1:34]
            yield Case("wave", reference, (x, 2.0), backward=True)
            yield Case("wave", reference, (x, 2.0), {"out": torch.empty(5, 40, dtype=dtype)[:, :33]})
        yield Case("wave", reference, (torch.empty(0, 3), 2.0), backward=True)
"""
KERNEL = """
    class Wave(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.save_for_backward(x)
            return x.sin() * scale

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].cos() * 2, None

    def wave(x, scale, out=None):
        result = Wave.apply(x, scale)
        return result if out is None else out.copy_(result)
"""


def one_case(text):
    return f"def cases():\n    yield {text}"


def test_a_right_kernel_passes_without_the_code_of_its_cases(tmp_path):
    write_project(tmp_path, KERNEL, CASES)
    assert verify(tmp_path).summary == "torch-universal: 5 passed on cpu"
    golden = make_golden(tmp_path)
    (tmp_path / "golden.safetensors").write_bytes(golden)
    shutil.rmtree(tmp_path / "cases")
    for folder in tmp_path, tmp_path / "build", tmp_path / "build" / "torch-universal":
        assert verify(folder).summary == "torch-universal: 5 passed on cpu"
    assert verify_vectors(Kernel.load(tmp_path), load_vectors(golden)).passed


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("x.sin() * scale", "x.sin() * scale * 1.0001", "the result is wrong in"),
        ("x.sin() * scale", "x.sin() * float('nan')", "is nan"),
        ("x.sin() * scale", "(x.sin() * scale).half()", "the result is float16, not float32"),
        ("x.sin() * scale", "(x.sin() * scale)[:, 1:]", "has shape"),
        (".cos() * 2", ".cos()", "the gradient of args[0] is wrong"),
        ("Wave.apply(x, scale)", "Wave.apply(x, scale).detach()", "the backward raised"),
        ("Wave.apply(x, scale)", "x.data.sin_() * scale", "args[0] was written to"),
        ("out.copy_(result)", "result", "what it writes to kwargs['out']"),
        (
            "out.copy_(result)",
            "out.as_strided((200,), (1,)).zero_().view(5, 40)[:, :33].copy_(result)",
            "the rest",
        ),
        ("return result if", "return None if", "returns 0 results"),
        ("def wave", "def renamed", "finding the function raised AttributeError"),
    ],
)
def test_each_kind_of_fault_fails(tmp_path, right, wrong, words):
    verification = verify(write_project(tmp_path, KERNEL.replace(right, wrong), CASES))
    assert not verification.passed
    with pytest.raises(VerifyError) as raised:
        verification.raise_for_failures()
    assert words in str(raised.value)


def test_golden_bytes_depend_on_the_cases_alone(tmp_path):
    golden = make_golden(write_project(tmp_path / "a", KERNEL, CASES))
    file = write_project(tmp_path / "b", KERNEL, CASES) / "cases" / "tiny.py"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    torch.rand(200).mul_(7)  # Moves the generator, and leaves garbage for torch.empty.
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    assert make_golden(tmp_path / "b") == golden
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), torch.get_deterministic_debug_mode()) == (threads, 0)
    assert [path.name for path in file.parent.iterdir()] == ["tiny.py"]


def test_arguments_come_back_as_they_were_given(tmp_path):
    arguments = "(x[1:, ::2], x.T, x.clone(), [1, (2.5, None)], 'a', torch.int8, float('inf'), x > 0)"
    cases = "x = torch.randn(4, 6)\n" + one_case(f"Case('f', lambda *a: a[0].sum(), {arguments})")
    (vector,) = load_vectors(make_golden(write_project(tmp_path, "", cases)))
    view, transposed, copy, *plain, mask = vector.args
    assert (view.stride(), view.storage_offset(), transposed.stride()) == ((6, 2), 6, (1, 6))
    assert view.untyped_storage().data_ptr() == transposed.data_ptr() != copy.data_ptr()
    assert plain == [[1, (2.5, None)], "a", torch.int8, float("inf")]
    assert torch.equal(mask, copy > 0)


def test_a_case_can_set_its_tolerance(tmp_path):
    cases = one_case("Case('f', torch.clone, (torch.randn(9),), rtol=0.02)")
    assert verify(write_project(tmp_path, "def f(x): return x * 1.01", cases)).passed


def test_a_gpu_variant_may_refuse_every_cpu_tensor_but_then_nothing_is_proven(tmp_path):
    project = write_project(
        tmp_path, "def wave(*a, **k): raise ValueError('CUDA only')", CASES, backend="cuda"
    )
    verification = verify(project, device="cpu")
    assert {result.status for result in verification.results} == {"skipped"}
    verification.raise_for_failures()
    with pytest.raises(VerifyError, match="No case could run"):
        verification.raise_unless_proven()
    assert not verify(write_project(tmp_path / "empty", "", CASES, backend="cuda")).passed


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ("def cases(:", "SyntaxError"),
        ("import gone", "tiny.py:3: ModuleNotFoundError"),
        (one_case("3"), "gave a int"),
        (one_case("Case('f', abs, torch.ones(1))"), "tiny.py:4: TypeError: the args"),
        (one_case("Case('f', lambda x: 1 / 0, (torch.ones(1),))"), "a case of f: ZeroDivisionError"),
        (one_case("Case('f', lambda x: None, (torch.ones(1),))"), "returns nothing"),
        (one_case("Case('f', abs, (object(),))"), "cannot be stored"),
        (one_case("Case('f', abs, (torch.ones(1, dtype=int),), backward=True)"), "no backward"),
    ],
)
def test_a_bad_cases_file_is_named_with_its_line(tmp_path, cases, words):
    with pytest.raises(ProjectError, match=words):
        make_golden(write_project(tmp_path, "", cases))


def test_no_cases_no_build_and_no_device(tmp_path):
    assert make_golden(write_project(tmp_path / "a", KERNEL)) is None
    with pytest.raises(UsageError, match="declares no case"):
        verify(tmp_path / "a")
    with pytest.raises(UsageError, match="--device cpu"):
        verify(write_project(tmp_path / "b", KERNEL, CASES), device="cuda")
    with pytest.raises(LoadError, match="hubkernels build"):
        verify(tmp_path, cases=tmp_path / "b" / "cases")


def test_damaged_and_newer_golden_files(tmp_path):
    golden = make_golden(write_project(tmp_path, KERNEL, CASES))
    damaged = [
        b"",
        golden[:-1],
        golden.replace(b"view", b"vein"),
        safetensors.torch.save({"x": torch.ones(1)}),
    ]
    for content in damaged:
        with pytest.raises(VerifyError, match="cannot be read"):
            load_vectors(content)
    with pytest.raises(VerifyError, match="Upgrade"):
        load_vectors(safetensors.torch.save({}, {"hubkernels.golden": json.dumps({"format": 2})}))


def test_unreadable_cases_do_not_pass_for_none(tmp_path, monkeypatch):
    forbid_listing(monkeypatch, write_project(tmp_path, KERNEL, CASES) / "cases")
    for command in make_golden, hubkernels.verify, hubkernels.bench:
        with pytest.raises(ProjectError, match="cases: Permission denied"):
            command(tmp_path)


def test_an_unreadable_build_folder_does_not_pass_for_an_empty_one(tmp_path, monkeypatch):
    forbid_listing(monkeypatch, write_project(tmp_path, KERNEL, CASES) / "build")
    with pytest.raises(UsageError, match="build: Permission denied"):
        hubkernels.verify(tmp_path)


def test_an_earlier_releases_vectors_show_a_changed_formula(tmp_path):
    def changed(text):
        return text.replace("x.sin() * scale", "x.sin() * (1 + scale)").replace(".cos() * 2", ".cos() * 3")

    old = make_golden(write_project(tmp_path / "old", KERNEL, CASES))
    project = write_project(tmp_path / "new", changed(KERNEL), changed(CASES))
    assert verify(project).passed
    assert not verify_vectors(Kernel.load(project), load_vectors(old)).passed
    changes = changed_results(old, make_golden(project))
    assert len(changes) == 4  # The empty tensor has no element to differ.
    assert changes[0].startswith("wave (float32[5, 33]): result 0 is wrong in 165 of 165")


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("x.sin() * scale", "x.sin() * scale * (1 + 1e-9)", 0),
        ("x.sin() * scale", "x.sin() * scale * 1.001", 2),  # bfloat16 cannot tell.
        ("2.0", "3.0", 0),  # These are other calls.
        (", backward=True", "", 0),
        ("x.sin() * scale", "(x.sin().detach() + x - x.detach()) * scale", 2),
        ("out.copy_(result)", "result", 2),
    ],
)
def test_what_counts_as_a_changed_result(tmp_path, before, after, changes):
    old = make_golden(write_project(tmp_path / "old", "", CASES))
    new = make_golden(write_project(tmp_path / "new", "", CASES.replace(before, after)))
    assert len(changed_results(old, new)) == changes


def test_what_counts_as_equal():
    expected = torch.tensor([float("nan"), -float("inf"), 1e6, 1e-9, 0.1], dtype=torch.float64)
    assert difference(expected.half(), expected) is None
    assert difference(torch.tensor([2**60]), torch.tensor([2**60 + 1]))
    one_huge = torch.ones(3, 4).index_put((torch.tensor(0), torch.tensor(0)), torch.tensor(1e30))
    wrong = one_huge.clone()
    wrong[2, 1] = 1.001
    assert "1 of 12 elements: [2, 1] is 1.001" in difference(wrong, one_huge)
