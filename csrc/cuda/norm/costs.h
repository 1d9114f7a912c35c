// A model of how long a plan takes: some costs, each of which has its price in each kernel.
#pragma once

#include <array>

#include "cuda/norm/plan.h"

namespace activation::norm {

using Costs = std::array<double, 19>;

Costs costs_of(const Problem&, const Limits&, const AnyPlan&);

// Only its differences between the plans for one problem mean anything.
double estimated_microseconds(const Problem&, const Limits&, const AnyPlan&);

}  // namespace activation::norm
