"""The schema of build.toml, which is upstream's: editions 3 to 6.

The order and the defaults of the fields go into a source's fingerprint, which releases record. So a new
field gets a default, and no field moves.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from hubkernels.project.toml_file import ArchitectureText, Table, VersionText
from hubkernels.targets.version import Version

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
    "torch-stable-abi-shim",
]
Language = Literal[
    "cpp-cpu", "cpp-cuda", "cpp-metal", "cpp-rocm", "cpp-xpu", "rust-cpu", "rust-cuda-oxide", "rust-cutile"
]

# The keys that a section may have besides `src`, by its language.
_CPP_KEYS = ("depends", "include", "cxx-flags")
_SECTION_KEYS = {
    "cpp-cpu": _CPP_KEYS,
    "cpp-cuda": (*_CPP_KEYS, "cuda-capabilities", "cuda-flags", "cuda-minver"),
    "cpp-metal": _CPP_KEYS,
    "cpp-rocm": (*_CPP_KEYS, "rocm-archs", "hip-flags"),
    "cpp-xpu": (*_CPP_KEYS, "sycl-flags"),
    "rust-cpu": ("cargo-manifest",),
    "rust-cuda-oxide": ("cargo-manifest", "cuda-capabilities"),
    "rust-cutile": ("cargo-manifest", "tileiras-minver"),
}
_REQUIRED_KEYS = ("depends", "cargo-manifest", "tileiras-minver")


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


class HubTable(Table):
    repo_id: str | None = None
    branch: str | None = None


class General(Dependencies):
    name: Annotated[str, AfterValidator(check_name)]
    version: int = Field(ge=0, lt=1 << 31)
    license: str
    backends: list[Backend]
    edition: Literal[3, 4, 5, 6] | None = None
    upstream: GitUrl | None = None
    source: GitUrl | None = None
    hub: HubTable = HubTable()
    cuda: CudaGeneral = CudaGeneral()
    neuron: Dependencies = Dependencies()
    tpu: Dependencies = Dependencies()
    xpu: Dependencies = Dependencies()
    build_layout: Literal["files", "zip"] | None = None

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


class Noarch(Table):
    pyext: Words = ["py", "pyi"]


class TorchNoarch(Noarch):
    cuda_capabilities: list[ArchitectureText] = []
    rocm_archs: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _either_spelling(cls, values: Any) -> Any:
        """Upstream spells these two keys with underscores here, and with hyphens everywhere else."""
        if not isinstance(values, dict):
            return values
        respelled = {key.replace("_", "-"): value for key, value in values.items()}
        if len(respelled) < len(values):
            raise ValueError("a key is given with both a hyphen and an underscore. Keep one.")
        return respelled


class Section(Sources):
    """One [kernel.NAME] table. It has a `language` from edition 6 on, and before that a `backend`."""

    backend: Literal["cpu", "cuda", "metal", "rocm", "xpu"]
    depends: list[Dependency]
    src: Words
    cuda_capabilities: list[ArchitectureText] = []
    cuda_flags: Words = []
    cuda_minver: VersionText | None = None
    rocm_archs: list[str] = []
    hip_flags: Words = []
    sycl_flags: Words = []
    language: Language | None = None
    cargo_manifest: str | None = None
    tileiras_minver: VersionText | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _keys_fit_language(cls, values: Any, validate: Callable[[Any], "Section"]) -> "Section":
        if not isinstance(values, dict):
            return validate(values)
        implied = {"backend": _backend_of(str(values.get("language"))), "depends": []}
        section = validate(implied | values)
        if ("backend" in values) == ("language" in values):
            raise ValueError("give either `language`, from edition 6 on, or `backend`, before it")
        allowed = _SECTION_KEYS[section.language or f"cpp-{section.backend}"]
        for key in sorted(values.keys() - {*allowed, "src", "backend", "language"}):
            owner = next(language for language, keys in _SECTION_KEYS.items() if key in keys)
            needed = f'language = "{owner}"'
            if not section.language and owner.startswith("cpp"):
                needed = f'backend = "{_backend_of(owner)}"'
            raise ValueError(f"{key} needs {needed}. Remove it or change that.")
        for key in _REQUIRED_KEYS:
            if key in allowed and key not in values:
                raise ValueError(f"{key} is missing. Add it.")
        if section.tileiras_minver and section.tileiras_minver < Version(13, 2):
            raise ValueError("tileiras-minver must be at least 13.2, the first CUDA with cuTile")
        return section


def _backend_of(language: str) -> str:
    if language in ("rust-cuda-oxide", "rust-cutile"):
        return "cuda"
    return language.partition("-")[2] if language in _SECTION_KEYS else "cpu"


class Manifest(Table):
    general: General
    torch: Torch | None = None
    torch_noarch: TorchNoarch | None = None
    tvm_ffi: Binding | None = None
    kernel: dict[str, Section] = {}
    mlx_noarch: Noarch | None = None

    @model_validator(mode="after")
    def _one_framework(self) -> "Manifest":
        frameworks = len(self._frameworks())
        if frameworks > 1 or (not frameworks and self.general.edition in (5, 6)):
            raise ValueError(
                "give exactly one of the tables [torch], [torch-noarch], [tvm-ffi], [mlx-noarch]"
            )
        if self.kernel and not frameworks:
            raise ValueError("[kernel.*] sections need a [torch] table that names their binding in `src`")
        if self.mlx_noarch and set(self.general.backends) - {"metal"}:
            raise ValueError('[mlx-noarch] needs general.backends = ["metal"]')
        for name, section in self.kernel.items():
            if str(section.language).startswith("rust") and not self.tvm_ffi:
                raise ValueError(f"kernel.{name} is in Rust, which needs the table [tvm-ffi]")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _fits_edition(cls, values: Any, validate: Callable[[Any], "Manifest"]) -> "Manifest":
        manifest = validate(values)
        if manifest.general.edition == 6:
            _check_edition_6(manifest, values)
            return manifest
        newer: dict[str, object] = {
            "general.build-layout": manifest.general.build_layout,
            "[mlx-noarch]": manifest.mlx_noarch,
        }
        newer |= {f"kernel.{name}.language": section.language for name, section in manifest.kernel.items()}
        for key, value in newer.items():
            if value:
                raise ValueError(f"{key} is new in edition 6. Write edition = 6 under [general].")
        return manifest

    @property
    def foreign_framework(self) -> str | None:
        """What it is written in or for, if only upstream's builder builds that."""
        if any(section.cargo_manifest for section in self.kernel.values()):
            return "Rust"
        return "MLX" if self.mlx_noarch else None

    @property
    def binding(self) -> Binding | None:
        """The table of the files that tie the kernel sections to their framework."""
        return self.torch or self.tvm_ffi

    @property
    def binding_name(self) -> str:
        return "tvm-ffi" if self.tvm_ffi else "torch"

    @property
    def pyext(self) -> list[str]:
        return (self._frameworks() or [Noarch()])[0].pyext

    def sections(self, backend: str) -> dict[str, Section]:
        return {name: section for name, section in self.kernel.items() if section.backend == backend}

    def compiled_tables(self) -> dict[str, Sources]:
        """Those whose files we compile, by their name in build.toml."""
        if not self.binding or self.foreign_framework:
            return {}
        sections = self.sections("cpu") | self.sections("cuda")
        named = {f"kernel.{name}": section for name, section in sections.items()}
        return {self.binding_name: self.binding, **named}

    def _frameworks(self) -> list[Binding | Noarch]:
        return [table for table in (self.torch, self.torch_noarch, self.tvm_ffi, self.mlx_noarch) if table]


def _check_edition_6(manifest: Manifest, document: dict[str, Any]) -> None:
    """We read the earlier editions more leniently than upstream does, and this one as strictly."""
    for name, section in manifest.kernel.items():
        if not section.language:
            raise ValueError(
                f'kernel.{name}: edition 6 has no `backend`. Write language = "cpp-{section.backend}".'
            )
    if "kernel_depends" in manifest.general.tpu.model_fields_set:
        raise ValueError("general.tpu takes no kernel-depends. Move them to [general].")
    sections = document.get("kernel", {}).values()
    for table in (document["general"].get("cuda", {}), document.get("torch", {}), *sections):
        for key, value in table.items():
            if not key.endswith(("minver", "maxver", "stable-abi")):
                continue
            for text in value.values() if isinstance(value, dict) else [value]:
                if text.count(".") != 1:
                    raise ValueError(f'{key} must have two numbers. Write "{Version.parse(text)}".')
