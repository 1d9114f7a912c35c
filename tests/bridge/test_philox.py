"""A kernel reserves a generator's numbers as with ATen: under its lock, and in CUDA graphs."""

import threading
import time

import pytest
import torch
from support.bridge_builds import both, module

pytestmark = pytest.mark.parametrize("device", ["cuda"])


def replayed_offsets(built, device):
    """The seed and the offset that a captured kernel would read in three replays."""
    torch.manual_seed(7)
    graph, read = torch.cuda.CUDAGraph(), torch.zeros(2, dtype=torch.int64, device=device)
    with torch.cuda.graph(graph):
        torch.rand(3, device=device)
        seed_at, offset_at, within, is_captured = built.reserve(torch.cuda.default_generators[0], 10)
        assert is_captured
        built.copy_from(read[0], seed_at)
        built.copy_from(read[1], offset_at)
    found = []
    for _ in range(3):
        graph.replay()
        found.append((read[0].item(), read[1].item() + within))
    return found


def test_each_replay_of_a_graph_gets_new_numbers(device):
    expected, actual = (replayed_offsets(built, device) for built in both("cuda"))
    assert actual == expected == [(7, 4), (7, 20), (7, 36)]


def test_no_reservation_is_lost_to_an_operator_in_another_thread(device):
    bridged, generator = module("cuda", "bridge"), torch.Generator(device)
    x, rounds, reserved = torch.empty(1, device=device), 20_000, 0

    def draw():
        for _ in range(rounds):
            x.uniform_(generator=generator)

    other = threading.Thread(target=draw)
    other.start()
    while other.is_alive():
        bridged.reserve(generator, 4)
        reserved += 1
        time.sleep(0)
    assert generator.get_offset() == 4 * (rounds + reserved)
