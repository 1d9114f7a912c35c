"""Wall time of one small gelu_and_mul from Python, for each of the given builds and for eager torch.

python benchmarks/call_overhead.py build [OTHER_BUILD]...
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import kernels
import torch
import torch.nn.functional as F

CALLS, ROUNDS = 500, 41


def microseconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def main():
    # So small that no kernel takes as long as its launch.
    x = torch.randn(1, 1024, dtype=torch.bfloat16, device="cuda")
    out = x.new_empty(1, 512)
    calls = {"eager": lambda: F.gelu(x[..., :512]) * x[..., 512:]}
    for folder in sys.argv[1:]:
        kernel = kernels.get_local_kernel(Path(folder))
        calls[f"{folder}: gelu_and_mul(out, x)"] = partial(kernel.gelu_and_mul, out, x)
        calls[f"{folder}: GeluAndMul()(x)"] = partial(kernel.layers.GeluAndMul(), x)

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n default  inference_mode (median µs)")
    samples = {name: ([], []) for name in calls}
    for _ in range(ROUNDS):  # The contenders take turns, so that drift affects them alike.
        for name, call in calls.items():
            for inference in (False, True):
                with torch.inference_mode(inference):
                    samples[name][inference].append(microseconds(call))
    for name, (default, inference) in samples.items():
        print(f"{statistics.median(default):8.2f}{statistics.median(inference):16.2f}  {name}")


if __name__ == "__main__":
    main()
