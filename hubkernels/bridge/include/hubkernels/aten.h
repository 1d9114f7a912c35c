// Everything of ATen/ATen.h that the bridge has.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/core/Reduction.h>
#include <c10/util/accumulate.h>
#include <c10/util/irange.h>
#include <hubkernels/context.h>
#include <hubkernels/dispatcher.h>
#include <hubkernels/geometry.h>
#include <hubkernels/indexing.h>
#include <hubkernels/logging.h>
#include <hubkernels/removed.h>
#include <hubkernels/small_vector.h>
#include <hubkernels/tensor_checks.h>
