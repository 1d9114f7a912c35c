"""The command lines that join a variant's objects into its binary."""

from collections.abc import Sequence

from hubkernels.builder.commands import Unit, cxx, nvcc
from hubkernels.builder.profiles import Profile
from hubkernels.builder.step import Step, tool_path
from hubkernels.compile.flags import link_flags
from hubkernels.compile.jobs import GIB
from hubkernels.compile.processor import for_any_processor, for_machine
from hubkernels.compile.workspace import PRIVATE
from hubkernels.project.selection import Target
from hubkernels.targets.architecture import merge_architectures
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version
from hubkernels.toolchain import tools
from hubkernels.toolchain.cuda import TARGET

_CUDA_LIBRARIES = ("cuda", "cublas", "cublasLt", "curand", "cusolver", "cusparse", "nvrtc")
# These are linked whenever they are used. Dropping their flags lets one list serve the CPU variants too.
_IMPLIED = {f"-l{name}" for name in (*_CUDA_LIBRARIES, "cufft", "cudart", "cudart_static", "cudadevrt")}


def link_steps(
    compiles: Sequence[tuple[Unit, Step]], target: Target, own_flags: Sequence[str], profile: Profile
) -> list[Step]:
    """The last one makes the variant's binary. `own_flags` are the project's `link-flags`."""
    machine, cuda = target.machine, target.toolkit
    steps = []
    relocatable = [(unit, step) for unit, step in compiles if unit.is_relocatable]
    if relocatable:
        steps.append(_device_link(relocatable, target))
    objects = (*(step.output for _, step in compiles), *(step.output for step in steps))

    compiler = tools.compiler(machine)
    used = {compiler}
    output = f"{PRIVATE}/out/{target.build}.so"
    command = [cxx(machine), "-shared", "-o", output, *objects]
    command += ["-Wl,--exclude-libs,ALL", f"-Wl,--version-script={PRIVATE}/exports"]
    command += _framework_libraries(target, used)
    if cuda:
        has_extras = "-lcufft" in own_flags or any("cuda-extras" in unit.reach.needs for unit, _ in compiles)
        command += _cuda_libraries(cuda, machine, used, device_runtime=bool(relocatable), extras=has_extras)
    # With -flto, it is the link that chooses the instructions.
    portable = for_any_processor(for_machine(own_flags, machine), machine)
    command += [flag for flag in portable if flag not in _IMPLIED]
    command += profile.link_flags
    command += link_flags(f"{tool_path(compiler)}/stubs", portable=not profile.debuggable)
    return [*steps, Step(f"link {target.build}", output, tuple(command), frozenset(used), GIB // 2, objects)]


def _device_link(compiles: Sequence[tuple[Unit, Step]], target: Target) -> Step:
    """Joins relocatable device code into code that a GPU can run, which the host's linker cannot do."""
    machine, cuda = target.machine, target.toolkit
    assert cuda
    runtime = tools.cuda_libraries(cuda, machine)
    objects = tuple(step.output for _, step in compiles)
    archs = merge_architectures(arch for unit, _ in compiles for arch in unit.archs)
    output = f"{PRIVATE}/out/{target.build}-device.o"
    command = [*nvcc(machine, cuda, archs), "--device-link", f"-L{tool_path(runtime)}"]
    command += [*objects, "-o", output]
    used = frozenset([tools.compiler(machine), tools.cuda(cuda), runtime])
    return Step(f"link the device code of {target.build}", output, tuple(command), used, GIB, objects)


def _framework_libraries(target: Target, used: set[tools.Tool]) -> list[str]:
    """Adds the tools that they come from to `used`."""
    if target.variant.framework == "tvm-ffi":
        tvm_ffi = tools.tvm_ffi(target.machine)
        used.add(tvm_ffi)
        libraries = [f"-L{tool_path(tvm_ffi)}/lib", "-ltvm_ffi"]
    else:
        libraries = ["-ltorch", "-ltorch_cpu", "-lc10"]
        # Where libtorch_cuda exists, libtorch brings it. Naming it would rule out a torch for CPUs.
        if target.toolkit and not target.variant.stable_abi:
            libraries += ["-ltorch_cuda", "-lc10_cuda"]
    # Torch's stubs are empty, so the linker would drop them as not needed.
    return ["-Wl,--no-as-needed", *libraries, "-Wl,--as-needed"]


def _cuda_libraries(
    cuda: Version, machine: str, used: set[tools.Tool], *, device_runtime: bool, extras: bool
) -> list[str]:
    """Adds the tools that they come from to `used`."""
    runtime = tools.cuda_libraries(cuda, machine)
    used.add(runtime)
    libraries = []
    if device_runtime:  # For kernels that launch kernels.
        libraries.append(f"{tool_path(runtime)}/libcudadevrt.a")
    libraries.append(f"{tool_path(runtime)}/libcudart_static.a")
    libraries += [f"{tool_path(runtime)}/stubs/lib{name}.so" for name in _CUDA_LIBRARIES]
    if extras and machine != X86_64:  # For such a machine, all the stubs are in one folder.
        libraries.append(f"{tool_path(runtime)}/stubs/libcufft.so")
    elif extras:
        tool = tools.cuda_extras(cuda)
        used.add(tool)
        libraries.append(f"{tool_path(tool)}/{TARGET}/lib/stubs/libcufft.so")
    return libraries
