"""Makes a loaded kernel the one that tests get, whether they import it by name or call `get_kernel`."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from hubkernels.progress import Progress
from hubkernels.project.manifest import General
from hubkernels.release.folder import VariantFolder
from hubkernels.release.ported import Ported

# What another process finds when it imports the kernel's name.
_STAND_IN = """\
from hubkernels.client.load import load_folder
from hubkernels.testing.importing import alias

alias(__name__, load_folder({variant!a}), {home!a})
"""


def expose(kernel: ModuleType, general: General, scratch: Path, progress: Progress) -> None:
    """For this process and those that it starts. `scratch` is an empty folder that outlives them."""
    variant = Path(kernel.__file__ or "").parent
    link = scratch / variant.name  # LOCAL_KERNELS cannot hold a path with a colon.
    link.symlink_to(variant)
    entry = f"{general.hub.repo_id or f'me/{general.name}'}={link}"
    os.environ["LOCAL_KERNELS"] = ":".join(filter(None, [os.environ.get("LOCAL_KERNELS"), entry]))

    ported = Ported.of(VariantFolder(variant))
    # A package's own tests import it by the names that it has in a wheel.
    homes = {general.module: "", **(ported.names if ported else {})}
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(scratch), os.environ.get("PYTHONPATH")]))
    sys.path.insert(0, str(scratch))
    for name, home in homes.items():
        if name in {*sys.stdlib_module_names, *sys.modules, "triton"}:
            progress.note(f"warning: `import {name}` gives another module, so use get_kernel or the fixture")
            continue
        # Not the variant's own folder, where a utils.py or kernels.py would hide other modules of that name.
        (scratch / f"{name}.py").write_text(_STAND_IN.format(variant=str(variant), home=home))
        if not home:  # Any other module is imported only if a test asks for it.
            alias(name, kernel)


def alias(name: str, kernel: ModuleType, home: str = "") -> None:
    """The client imports a kernel under its id. This gives it, or its module `home`, a second name."""
    kernel = import_module(f".{home}", kernel.__name__) if home else kernel
    # Importing a module makes it an attribute of its package, which could replace a function of that name.
    # So those that are loaded already are not imported again.
    for real_name, module in list(sys.modules.items()):
        if f"{real_name}.".startswith(f"{kernel.__name__}."):
            sys.modules[name + real_name.removeprefix(kernel.__name__)] = module
    sys.meta_path.insert(0, _Submodules(name, kernel.__name__))


class _Submodules(MetaPathFinder, Loader):
    """Without it, `import name.sub` would run that file again and register its operators twice."""

    def __init__(self, name: str, kernel_id: str) -> None:
        self.name = name
        self.kernel_id = kernel_id

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.startswith(f"{self.name}.") and find_spec(self._real_name(fullname)):
            return ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._real_name(module.__name__))

    def _real_name(self, name: str) -> str:
        return self.kernel_id + name.removeprefix(self.name)
