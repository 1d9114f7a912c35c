"""Fits the prices of csrc/cuda/norm/planner/prices.h to the timings of benchmarks/norm_cuts.py.

    python benchmarks/norm_cuts.py build cuts.jsonl
    python scripts/fit_norm_costs.py cuts.jsonl

Only the differences between the plans for one problem count, and those near its fastest count most. Least
squares gives the first prices. Gradient descent then moves them towards choosing the fastest plans.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

KERNELS = ["Packed", "Registers", "Scalars", "HeldGroups", "PackedGroups", "Planes", "Columns", "Patches"]
STEPS, RATE = 600, 0.002
INDIFFERENCE = 0.02  # While fitting, a plan that seems slower by this fraction is chosen 1/e times as often.
SQUARES = 0.3  # The squared errors keep the prices sensible for plans that were never timed.


class Timings:
    """The plans of all problems, one a row. Costs and times are fractions of the problem's best time."""

    def __init__(self, problems: list[dict[str, Any]]) -> None:
        costs, times, weights, counts = [], [], [], []
        for problem in problems:
            best = min(row["microseconds"] for row in problem["rows"])
            rows = [row for row in problem["rows"] if row["microseconds"] < 4 * best]
            counts.append(len(rows))
            for row in rows:
                own = np.zeros((len(KERNELS), len(row["plan"]["costs"])))
                own[KERNELS.index(row["plan"]["kernel"])] = list(row["plan"]["costs"].values())
                costs.append(own.ravel() / best)
                times.append(row["microseconds"] / best)
                weights.append(problem["weight"])
        self.starts, self.problems = np.cumsum([0, *counts[:-1]]), np.repeat(range(len(counts)), counts)
        self.times, self.weights = np.array(times), np.array(weights)
        nearness = self.shares(self.times**-4)
        self.costs = np.array(costs)
        self.costs -= self.totals(self.costs * nearness[:, None])
        weighted = (self.costs * (nearness * self.weights)[:, None]).T
        self.gram = weighted @ self.costs
        self.moments = weighted @ (self.times - self.totals(self.times * nearness))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each plan, the sum over its problem."""
        return np.add.reduceat(values, self.starts)[self.problems]

    def shares(self, values: np.ndarray) -> np.ndarray:
        return values / self.totals(values)

    def chances(self, prices: np.ndarray, indifference: float) -> np.ndarray:
        estimates = self.costs @ prices
        least = np.minimum.reduceat(estimates, self.starts)[self.problems]
        return self.shares(np.exp((least - estimates) / indifference))

    def loss(self, prices: np.ndarray) -> float:
        """The time of the plans that the model would choose, over that of the fastest."""
        return float(np.exp(self.chances(prices, 1e-9) @ np.log(self.times) / len(self.starts)))

    def gradient(self, prices: np.ndarray) -> np.ndarray:
        chances, regrets = self.chances(prices, INDIFFERENCE), np.log(self.times)
        surprises = chances * (self.totals(chances * regrets) - regrets) * self.weights
        return surprises @ self.costs / INDIFFERENCE + 2 * SQUARES * (self.gram @ prices - self.moments)


def fit(timings: Timings) -> np.ndarray:
    """No price is negative."""
    squares = np.diag(timings.gram) + 1e-9
    prices = np.zeros(len(squares))
    for index in np.tile(range(len(prices)), 2000):
        error = timings.moments[index] - timings.gram[index] @ prices
        prices[index] = max(prices[index] + error / squares[index], 0)

    # This is Adam, with each price in units of its cost's spread.
    units = np.sqrt(len(timings.starts) / squares)
    mean, square = np.zeros_like(prices), np.zeros_like(prices)
    for step in range(1, STEPS + 1):
        gradient = timings.gradient(prices) * units
        mean += (gradient - mean) / min(step, 10)
        square += (gradient**2 - square) / min(step, 100)
        prices = np.maximum(prices - RATE * (1 - step / STEPS) * units * mean / (np.sqrt(square) + 1e-9), 0)
    return prices


def print_case(kernel: str, prices: dict[str, float]) -> None:
    """Prints one kernel's prices as prices.h has them."""
    print(f"    case Kernel::{kernel}:\n      return {{")
    for name, price in prices.items():
        if price:
            print(f"          .{name} = {price:.3g},")
    print("      };")


def main() -> None:
    problems = [json.loads(line) for path in sys.argv[1:] for line in Path(path).read_text().splitlines()]
    timings = Timings(problems)
    prices = fit(timings)
    names = problems[0]["rows"][0]["plan"]["costs"]
    for kernel, row in zip(KERNELS, prices.reshape(len(KERNELS), -1).round(5), strict=True):
        print_case(kernel, dict(zip(names, row, strict=True)))
    print(f"Over the fastest in {len(problems)} problems: {timings.loss(prices):.3f}")
    unseen = Timings(problems[1::2]).loss(fit(Timings(problems[::2])))
    print(f"In one half, if fitted to the other: {unseen:.3f}")


if __name__ == "__main__":
    main()
