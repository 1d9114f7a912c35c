"""The kinds of processor that we build for and on. Options and variants' names call each a machine."""

import platform

X86_64, AARCH64 = MACHINES = ("x86_64", "aarch64")


def this_platform() -> str:
    """As variant names end. macOS and Windows have other names for the same processors."""
    processor = {"arm64": AARCH64, "AMD64": X86_64}.get(platform.machine(), platform.machine())
    return f"{processor}-{platform.system().lower()}"


def own_machine() -> str:
    """What a build is for unless the user names another. Where no compiler of ours runs, that is x86_64."""
    return AARCH64 if this_platform() == f"{AARCH64}-linux" else X86_64
