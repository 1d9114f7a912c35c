"""What is chosen for Arm, and on Arm. Nothing here compiles."""

import json
import os
import platform
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import hubkernels
from hubkernels.audit import CheckReport, VariantReport
from hubkernels.audit.fit import fits
from hubkernels.client.building import build_here
from hubkernels.compile.launcher import launcher_command
from hubkernels.compile.processor import for_any_processor, for_machine, machine_notes, processor_notes
from hubkernels.errors import LoadError, ToolchainError, UsageError
from hubkernels.paths import DATA
from hubkernels.progress import SILENT
from hubkernels.project.project import load_project
from hubkernels.project.settings import Settings
from hubkernels.project.sources import source_files
from hubkernels.release.variant import Variant
from hubkernels.targets.hardware import find_hardware
from hubkernels.targets.machine import Machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.toolchain import tools
from hubkernels.toolchain.locks import lock_file


@pytest.fixture
def on_arm(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")


@pytest.fixture
def project(tmp_path):
    hubkernels.init(tmp_path, "my-op")
    (tmp_path / "pyproject.toml").write_text('[tool.hubkernels]\nabi = "stable"\n')
    manifest = tmp_path / "build.toml"
    manifest.write_text(re.sub("cuda-capabilities.*", "", manifest.read_text()))
    return tmp_path


def built(project, **options):
    """The architectures of each CUDA 13 variant, by machine."""
    targets = hubkernels.variants(project, cuda="13.0", only="*-cu130-*", **options).targets
    return {each.variant.machine: " ".join(map(str, each.archs)) for each in targets}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"hardware": "dgx-spark"}, {"aarch64": "12.1"}),
        ({"hardware": "gh200,gb200,thor"}, {"aarch64": "9.0 10.0 11.0"}),
        ({"hardware": "a100,dgx-spark"}, {"x86_64": "8.0", "aarch64": "12.1"}),
        ({"hardware": "h100", "machines": "aarch64"}, {"aarch64": "9.0"}),
        ({"hardware": "spaces"}, {"x86_64": "7.5 8.0 8.6 8.9 9.0 12.0"}),
        ({"hardware": "zerogpu", "archs": "9.0a"}, {"x86_64": "9.0a 12.0"}),
    ],
)
def test_hardware_gets_its_machine_and_only_its_own_gpus(project, options, expected):
    assert built(project, **options) == expected


def test_arm_hardware_overrides_the_projects_machines_and_contradicts_no_flag(project):
    with (project / "pyproject.toml").open("a") as file:
        file.write('machines = ["x86_64"]\n')
    assert built(project, hardware="thor") == {"aarch64": "11.0"}
    with pytest.raises(UsageError, match="thor is aarch64, and the build is for x86_64"):
        built(project, hardware="thor", machines="x86_64")


def test_on_arm_the_default_is_arm_and_starts_at_cuda_13(project, on_arm):
    selection = hubkernels.variants(project)
    assert {each.variant.name.split("-", 3)[3] for each in selection.targets} == {
        "cpu-aarch64-linux",
        "cu130-aarch64-linux",
    }
    assert {each.reason for each in selection.skipped} == {"builds for aarch64 start at CUDA 13"}
    with pytest.raises(ToolchainError, match="Code for x86_64 cannot be built on aarch64"):
        hubkernels.build(project, hardware="h100")
    old = Machine("3.12.1", "aarch64-linux", "0.17.0", "2.10.0", "cuda", "12.8")
    with pytest.raises(LoadError, match="cu128-aarch64-linux: builds for aarch64 start at CUDA 13"):
        build_here(source_files(load_project(project)), old)


def test_a_mac_with_an_arm_processor_still_plans_for_x86_64(project, on_arm, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    assert list(built(project)) == ["x86_64"]


def test_on_arm_no_program_is_taken_from_the_locks_for_x86_64(on_arm):
    pinned = {lock.stem for lock in (DATA / "locks" / "aarch64").iterdir()}
    for cuda, toolkit in load_matrix().toolkits.items():
        assert ({f"cuda-{cuda}", f"cuda-disassemblers-{cuda}"} <= pinned) == ("aarch64" in toolkit.machines)
    for name in pinned:
        foreign = [line for line in lock_file(name).read_text().splitlines() if line.startswith("linux-64/")]
        assert not any(part in line for line in foreign for part in ("nvcc-tools", "nvvm")), name
        assert name.startswith("cuda-1") or not foreign, name
    with pytest.raises(ToolchainError, match="no compute-sanitizer-13 that runs on aarch64"):
        lock_file("compute-sanitizer-13")
    assert launcher_command(None, SILENT) == []


def test_the_native_and_the_cross_compiler_share_no_object(monkeypatch):
    cross = tools.compiler("aarch64").pin
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert tools.compiler("aarch64").pin != cross


@pytest.mark.parametrize(
    ("hardware", "name", "archs", "runs", "words"),
    [
        ("dgx-spark", "cu130-aarch64", "12.1", True, "machine code for 12.1"),
        ("dgx-spark", "cu130-aarch64", "12.0", True, "machine code for 12.1"),
        ("dgx-spark", "cu130-aarch64", "12.0a", False, "the GPU is 12.1"),
        ("dgx-spark", "cu130-x86_64", "12.1", False, "nothing is built for aarch64 Linux"),
        ("gh200", "cu126-aarch64", "9.0", True, "machine code for 9.0"),
        ("gb200", "cu130-aarch64", "9.0+PTX", True, "compiles PTX"),
        ("thor", "cu130-aarch64", "10.0 12.0", False, "the GPU is 11.0"),
        ("thor", "cu128-aarch64", "9.0+PTX", False, "nothing is built"),  # Its torch is for CUDA 13.
    ],
)
def test_check_judges_by_the_machine_and_the_gpu(hardware, name, archs, runs, words):
    name = f"torch-stable-abi210-{name}-linux"
    reports = [VariantReport(name, Path(name), archs.split(), [], [], Variant.parse(name))]
    checked = CheckReport(reports, fits(reports, *find_hardware(hardware)))
    assert (checked.passed, words in checked.fits[0].detail) == (runs, True)


def test_no_space_runs_on_arm(tmp_path):
    (tmp_path / "README.md").write_text("---\nsdk: gradio\n---\n")
    (tmp_path / "requirements.txt").touch()
    with pytest.raises(UsageError, match="No Space runs on gh200"):
        hubkernels.check(tmp_path, hardware="gh200")


X86 = "-mavx2 -mavx512vnni -msse4.2 -mssse3 -mfma -mf16c -mbmi2 -m64 -mno-avx512f -mamx-tile -mfpmath=sse"
X86 += " -march=x86-64-v3 -march=core-avx2 -mtune=skylake-avx512 -mtune=znver3 -fcf-protection=full"
KEPT = "-march=armv8.2-a+fp16 -march=native -mcpu=neoverse-v2 -mtune=generic -mtune=cortex-a78 -O3 -DA=x-mavx"
KEPT += " -maxrregcount=64 -mcmodel=large -mms-bitfields -Ia/b-msse2 -I/opt/-m64-lib"


def test_flags_of_x86_are_left_out_for_arm_wherever_they_stand():
    chance = random.Random(0)
    for _ in range(200):
        flags = chance.sample([*X86.split(), *KEPT.split()], 4)
        lead, between = chance.choice([("", " "), ("-Xcompiler=", ","), ("--compiler-options=", " ")])
        word = lead + between.join(flags)
        left = [flag if flag in KEPT.split() else "-UHUBKERNELS_LEFT_OUT" for flag in flags]
        assert for_machine([word], "aarch64") == [lead + between.join(left)]
    assert for_machine(X86.split(), "x86_64") == X86.split()
    assert (
        for_machine(["-march=armv8.2-a+fp16", "-mcpu=neoverse-v2"], "x86_64") == ["-UHUBKERNELS_LEFT_OUT"] * 2
    )


def test_the_notes_name_what_was_left_out_and_what_not_every_arm_has():
    flags = ["-mavx2", "-mfma", "-mavx2", "-march=armv8-a", "-march=armv8.2-a+fp16", "-march=native"]
    assert [*machine_notes(flags, "aarch64"), *processor_notes(flags, "aarch64")] == [
        "-mavx2 -mfma was left out, since the compiler for aarch64 has no such flag",
        "-march=native became -march=armv8-a, so that other processors run the code",
        "the package compiles with -march=armv8.2-a+fp16, which not every processor runs",
    ]
    assert for_any_processor(["-mcpu=native"], "aarch64") == ["-mtune=generic"]


@pytest.mark.parametrize(
    ("setting", "machines"), [("", ["x86_64"]), ("x86_64, aarch64", ["aarch64", "x86_64"])]
)
def test_one_setting_of_the_workflow_adds_arm(project, setting, machines):
    workflow = yaml.safe_load((project / ".github/workflows/kernel.yml").read_text())
    assert workflow["env"]["MACHINES"] == ""
    scripts = [step.get("run", "") for job in workflow["jobs"].values() for step in job["steps"]]
    lines = [line for script in scripts for line in script.splitlines() if "$MACHINES" in line]
    assert [line.split()[1] for line in lines] == ["variants", "build"]
    script = f'hubkernels() {{ "{sys.executable}" -m hubkernels "$@"; }}; {lines[0]}'
    subprocess.run(["bash", "-c", script], cwd=project, env={**os.environ, "MACHINES": setting}, check=True)
    variants = json.loads((project / "variants.json").read_text())["variants"]
    assert sorted({each["machine"] for each in variants}) == machines


@pytest.mark.parametrize(("cuda", "remedy"), [("13.4", "Pass `--cuda 13.2`"), ("11.8", "Choose from 12.6")])
def test_a_cuda_that_we_lack_names_the_one_that_serves_it(cuda, remedy):
    with pytest.raises(UsageError, match=f"no toolkit for CUDA {cuda}.\n{remedy}"):
        Settings().override(cuda=cuda).check()
