"""The schema of build.toml, which is upstream's: editions 3 to 5."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from hubkernels.project.document import ArchitectureText, Table, VersionText

Backend = Literal["cann", "cpu", "cuda", "metal", "neuron", "rocm", "tpu", "xpu"]
Dependency = Literal[
    "torch",
    "cutlass_2_10",
    "cutlass_3_5",
    "cutlass_3_6",
    "cutlass_3_8",
    "cutlass_3_9",
    "cutlass_4_0",
    "cutlass_4_4",
    "cutlass_4_5",
    "metal-cpp",
    "sycl_tla",
]


def check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,94}[a-z0-9]", name):
        example = re.sub(r"[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")[:96].rstrip("-")
        raise ValueError(
            f"{name!r} is not a kernel name: 2 to 96 lowercase letters, digits and inner hyphens, a letter"
            f' first. Try "{example if len(example) > 1 else "my-kernel"}".'
        )
    return name


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(f'{text!r} holds a control character. Remove it, and write paths with "/".')
    return text


def _git_url(url: str) -> str:
    if not re.fullmatch(r"(git\+)?(https?|ssh|git)://\S+|[\w.-]+@[\w.-]+:\S+", url):
        raise ValueError(f'{url!r} is not the URL of a repository, such as "https://github.com/org/name"')
    if re.match(r"(git\+)?https?://[^/]*@", url):
        raise ValueError("this URL is published, so take the user name and token out of it")
    return url


Words = list[Annotated[str, AfterValidator(_one_line)]]
GitUrl = Annotated[str, AfterValidator(_git_url)]


class KernelDependency(Table):
    repo_id: str
    version: int | None = Field(default=None, ge=0)
    revision: str | None = None

    @model_validator(mode="after")
    def _one_pin(self) -> "KernelDependency":
        if (self.version is None) == (self.revision is None):
            raise ValueError("give either `version` or `revision`")
        return self


class Dependencies(Table):
    python_depends: list[str] = []
    kernel_depends: list[KernelDependency] = []


class CudaGeneral(Dependencies):
    minver: VersionText | None = None
    maxver: VersionText | None = None


class Hub(Table):
    repo_id: str | None = None
    branch: str | None = None


class General(Dependencies):
    name: Annotated[str, AfterValidator(check_name)]
    version: int = Field(ge=0, lt=1 << 31)
    license: str
    backends: list[Backend] = Field(min_length=1)
    edition: Literal[3, 4, 5] | None = None
    upstream: GitUrl | None = None
    source: GitUrl | None = None
    hub: Hub = Hub()
    cuda: CudaGeneral = CudaGeneral()
    neuron: Dependencies = Dependencies()
    tpu: Dependencies = Dependencies()
    xpu: Dependencies = Dependencies()

    @model_validator(mode="before")
    @classmethod
    def _edition_3(cls, values: Any) -> Any:
        """It had no `edition` key, and neither version nor license was required."""
        if isinstance(values, dict) and values.get("edition", 3) == 3:
            return {"version": 1, "license": "unknown", **values}
        return values

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    def dependencies(self, backend: str) -> list[Dependencies]:
        """Those of every backend, then those of this one."""
        return [self, getattr(self, backend, Dependencies())]


class Sources(Table):
    src: Words = []
    include: Words = []
    cxx_flags: Words = []


class Binding(Sources):
    pyext: Words = ["py", "pyi"]


class Torch(Binding):
    minver: VersionText | None = None
    maxver: VersionText | None = None
    stable_abi: dict[Backend, VersionText] = {}

    @field_validator("stable_abi", mode="before")
    @classmethod
    def _for_every_backend(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        if not isinstance(value, str) or not re.fullmatch(r"\d+\.\d+(\.\d+)?", value.strip()):
            raise ValueError('must be a version in quotes, such as "2.10", or a table of them by backend')
        return dict.fromkeys(get_args(Backend), value)


class TorchNoarch(Table):
    pyext: Words = ["py", "pyi"]
    cuda_capabilities: list[ArchitectureText] = Field(default=[], alias="cuda_capabilities")
    rocm_archs: list[str] = Field(default=[], alias="rocm_archs")


class Section(Sources):
    """One [kernel.NAME] table."""

    backend: Literal["cpu", "cuda", "metal", "rocm", "xpu"]
    depends: list[Dependency]
    src: Words
    cuda_capabilities: list[ArchitectureText] = []
    cuda_flags: Words = []
    cuda_minver: VersionText | None = None
    rocm_archs: list[str] = []
    hip_flags: Words = []
    sycl_flags: Words = []

    @model_validator(mode="after")
    def _keys_fit_backend(self) -> "Section":
        owners = {"cuda": "cuda", "rocm": "rocm", "hip": "rocm", "sycl": "xpu"}
        for key in sorted(self.model_fields_set):
            if (owner := owners.get(key.partition("_")[0], self.backend)) != self.backend:
                raise ValueError(
                    f'{key.replace("_", "-")} needs backend = "{owner}". Remove it or change that.'
                )
        return self


class Manifest(Table):
    general: General
    torch: Torch | None = None
    torch_noarch: TorchNoarch | None = None
    tvm_ffi: Binding | None = None
    kernel: dict[str, Section] = {}

    @model_validator(mode="after")
    def _one_framework(self) -> "Manifest":
        frameworks = sum(table is not None for table in (self.torch, self.torch_noarch, self.tvm_ffi))
        if frameworks > 1 or (not frameworks and self.general.edition == 5):
            raise ValueError("give exactly one of the tables [torch], [torch-noarch] and [tvm-ffi]")
        if self.kernel and not (self.torch or self.tvm_ffi):
            raise ValueError("[kernel.*] sections need a [torch] table that names their binding in `src`")
        return self

    @property
    def pyext(self) -> list[str]:
        return (self.torch or self.tvm_ffi or self.torch_noarch or TorchNoarch()).pyext

    def sections(self, backend: str) -> dict[str, Section]:
        return {name: section for name, section in self.kernel.items() if section.backend == backend}
