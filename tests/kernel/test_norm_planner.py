"""The norm's CUDA planner, compiled for the host and given the limits of GPUs that are not there."""

import json
import random
import subprocess
from math import ceil
from pathlib import Path
from typing import NamedTuple

import pytest
import tomli
from support.checkout import ROOT

from hubkernels.toolchain.host import host_compiler

pytestmark = pytest.mark.slow

KIB, MIB = 1 << 10, 1 << 20


class Gpu(NamedTuple):
    multiprocessors: int
    shared_per_multiprocessor: int
    shared_per_block: int
    shared_reserved: int
    l2_bytes: int
    threads_per_multiprocessor: int
    clusters: bool = False
    cooperative: bool = True


GPUS = {  # T4, A100, A10, L4, H100, B200, Thor and RTX 5090.
    "7.5": Gpu(40, 64 * KIB, 64 * KIB, 0, 4 * MIB, 1024),
    "8.0": Gpu(108, 164 * KIB, 163 * KIB, KIB, 40 * MIB, 2048),
    "8.6": Gpu(72, 100 * KIB, 99 * KIB, KIB, 6 * MIB, 1536),
    "8.9": Gpu(58, 100 * KIB, 99 * KIB, KIB, 48 * MIB, 1536),
    "9.0": Gpu(132, 228 * KIB, 227 * KIB, KIB, 50 * MIB, 2048, clusters=True),
    "10.0": Gpu(148, 228 * KIB, 227 * KIB, KIB, 126 * MIB, 2048, clusters=True),
    "11.0": Gpu(20, 228 * KIB, 227 * KIB, KIB, 32 * MIB, 1536, clusters=True),
    "12.0": Gpu(170, 100 * KIB, 99 * KIB, KIB, 96 * MIB, 1536, clusters=True),
}
ON_PATCHES = ("patches", "cluster", "cooperative", "launches")


class Problem(NamedTuple):
    samples: int
    channels: int
    size: int
    group_planes: int
    element_bytes: int
    channels_last: bool
    backward: bool


class Request(NamedTuple):
    gpu: Gpu
    problem: Problem
    strategy: str = "auto"
    cut: tuple = (0,) * 7

    def line(self):
        limits = (*self.gpu[:5], self.gpu.cooperative, self.gpu.clusters)
        numbers = " ".join(str(int(number)) for number in (*limits, *self.problem))
        return f"{numbers} {self.strategy} {' '.join(map(str, self.cut))}\n"


@pytest.fixture(scope="module")
def plan_all(tmp_path_factory):
    """Gives the plans for some requests, each checked against its GPU. Undefined behaviour is fatal."""
    program = tmp_path_factory.mktemp("planner") / "planner"
    sources = [Path(__file__).with_name("norm_planner.cpp"), *ROOT.glob("csrc/cuda/norm/planner/*.cpp")]
    flags = ["-std=c++20", "-O1", "-static-libstdc++", "-static-libgcc", f"-I{ROOT / 'csrc'}"]
    flags += ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    subprocess.run([host_compiler().cxx, *flags, *sources, "-o", program], check=True)

    def run(requests):
        lines = "".join(request.line() for request in requests)
        done = subprocess.run([program], input=lines, text=True, capture_output=True, check=True)
        plans = []
        for request, line in zip(requests, done.stdout.splitlines(), strict=True):
            plan, fault = json.loads(line)
            fault = fault or launch_fault(request, plan)
            assert not fault, f"{fault}: {request} gives {plan}"
            plans.append(plan)
        return plans

    return run


def launch_fault(request, plan):
    """Why the driver would refuse this launch, by the limits in CUDA's programming guide."""
    gpu, threads = request.gpu, plan["threads"]
    most_threads = threads_by_registers(request.problem, plan)
    if not (0 < threads <= most_threads and threads % 32 == 0 and 0 < plan["blocks"] < 2**31):
        return "the grid is impossible"
    if plan["shared_bytes"] > gpu.shared_per_block:
        return "a block has too much shared memory"
    if plan["cluster"] > (8 if gpu.clusters else 1) or plan["blocks"] % plan["cluster"]:
        return "the cluster is impossible"
    if plan["cooperative"]:
        shared = ceil((plan["shared_bytes"] + gpu.shared_reserved) / 256) * 256
        resident = min(gpu.shared_per_multiprocessor // shared, 16)
        resident = min(resident, min(most_threads, gpu.threads_per_multiprocessor) // threads)
        if not gpu.cooperative or plan["blocks"] > resident * gpu.multiprocessors:
            return "too many blocks in a cooperative launch"
    return None


def threads_by_registers(problem, plan):
    """The most on a multiprocessor, by the kernels' launch bounds."""
    if plan["strategy"] in (*ON_PATCHES, "scalars", "groups"):
        return 512
    return 640 if problem.channels_last else 1024


def random_problem(generator, most_elements):
    def up_to(most):
        return round(max(most, 1) ** generator.random())

    planes = generator.choice([1, 1, up_to(64), up_to(5000)])
    channels = planes * up_to(5000 // planes) * generator.choice([1, 8])
    size = up_to(most_elements // channels)
    samples = up_to(min(most_elements // (channels * size), (2**31 - 1) // channels))
    flags = (generator.random() < 0.6, generator.random() < 0.5)
    return Problem(samples, channels, size, planes, generator.choice([2, 4]), *flags)


def test_every_generation_that_is_built_has_its_limits_here():
    manifest = tomli.loads((ROOT / "build.toml").read_text())
    built = {each.removesuffix("+PTX") for each in manifest["kernel"]["cuda"]["cuda-capabilities"]}
    assert built | {"8.6", "8.9"} == set(GPUS)  # Those two run the code for 8.0.


@pytest.mark.parametrize("capability", GPUS)
def test_any_problem_gets_a_plan_that_fits_the_gpu_or_a_part_of_it(plan_all, capability):
    generator, whole, requests = random.Random(capability), GPUS[capability], []
    for _ in range(3000):
        part = whole._replace(multiprocessors=generator.choice([1, 2, 8, 16]), clusters=False)
        problem = random_problem(generator, 2 ** generator.choice([14, 24, 28, 35]))
        requests.append(Request(generator.choice([whole, whole, part]), problem))
    strategies = {plan["strategy"] for plan in plan_all(requests)}
    assert strategies >= {
        "packed",
        "registers",
        "scalars",
        "groups",
        "block",
        "team",
        "patches",
        "cooperative",
    }


@pytest.mark.parametrize("capability", GPUS)
def test_after_a_refusal_no_block_waits_for_another(plan_all, capability):
    generator, gpu = random.Random(capability), GPUS[capability]._replace(cooperative=False, clusters=False)
    problems = [Problem(1, 3, 1080 * 1920, 1, 4, False, False)]
    problems += [random_problem(generator, 2**30) for _ in range(500)]
    plans = plan_all([Request(gpu, problem) for problem in problems])
    assert plans[0]["strategy"] == "launches"
    assert plans[0]["blocks"] >= gpu.multiprocessors * 0.9


@pytest.mark.parametrize("strategy", ON_PATCHES)
def test_with_any_cut_each_element_goes_once_to_its_own_plane(plan_all, strategy):
    generator, requests = random.Random(strategy), []
    choices = ([16, 48, 128, 1024], [64, 160, 512], [1, 4, 32], [1, 2, 16], [0, 2, 3, 8, 33], [1, 3], [0, 1])
    for _ in range(1000):
        gpu = generator.choice(list(GPUS.values()))._replace(multiprocessors=generator.choice([3, 20]))
        cut = tuple(generator.choice(each) for each in choices)
        requests.append(Request(gpu, random_problem(generator, 20_000), strategy, cut))
    plans = plan_all(requests)
    assert {plan["strips"] for plan in plans if plan["strategy"] == strategy} == {0, 1}


def test_a_block_of_groups_has_whole_groups_whole_vectors_and_lanes_for_each_plane(plan_all):
    generator = random.Random(0)
    problems = [random_problem(generator, 2**20)._replace(channels_last=False) for _ in range(1500)]
    plans = plan_all([Request(GPUS["9.0"], problem) for problem in problems])
    chosen = [each for each in zip(problems, plans, strict=True) if each[1]["strategy"] == "groups"]
    assert {plan["kernel"] for _, plan in chosen} == {"HeldGroups", "PackedGroups"}
    for problem, plan in chosen:
        planes, plane_bytes = plan["width"], problem.size * problem.element_bytes
        assert planes % problem.group_planes == planes * plane_bytes % 16 == 0
        assert planes * plan["lanes"] <= plan["threads"]
        assert plan["blocks"] == ceil(problem.samples * problem.channels / planes)
        if plan["kernel"] == "HeldGroups":
            assert plane_bytes % 16 == 0
            assert plane_bytes <= plan["lanes"] * 4 * 16
        else:
            assert plan["shared_bytes"] == planes * (plane_bytes * (1 + problem.backward) + 8)
