// What <pybind11/pybind11.h> gives a source that is compiled for Python's limited API. docs/pybind11.md has the list.
#pragma once

#include <hubkernels/pybind/enum.h>
#include <hubkernels/pybind/exception.h>
#include <hubkernels/pybind/module.h>

// The folder runtime/ defines the functions that are no templates. nvcc's passes for the GPU need not read them.
#ifndef __CUDA_ARCH__
#include <hubkernels/pybind/runtime/classes.h>
#include <hubkernels/pybind/runtime/conversions.h>
#include <hubkernels/pybind/runtime/dispatch.h>
#include <hubkernels/pybind/runtime/errors.h>
#include <hubkernels/pybind/runtime/functions.h>
#include <hubkernels/pybind/runtime/instances.h>
#include <hubkernels/pybind/runtime/modules.h>
#include <hubkernels/pybind/runtime/objects.h>
#endif
