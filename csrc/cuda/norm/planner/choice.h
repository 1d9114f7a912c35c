// Chooses among the plans that can serve a problem, by a model of their times (costs.h).
#pragma once

#include "cuda/norm/planner/plan.h"

namespace activation::norm {

AnyPlan choose_plan(const Problem&, const Limits&);

}  // namespace activation::norm
