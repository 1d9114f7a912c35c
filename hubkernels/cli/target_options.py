"""The options that `wheel` and `run` share. Unlike build's, each version is one choice and not a filter."""

from pathlib import Path
from typing import Annotated

from typer import Option

Torch = Annotated[str | None, Option("--torch", metavar="X.Y", help="Default: the installed one.")]
Cuda = Annotated[str | None, Option("--cuda", metavar="X.Y|none", help="Default: that of the torch.")]
Python = Annotated[str | None, Option("--python", metavar="X.Y", help="Default: the running one.")]
Include = Annotated[
    list[Path] | None, Option("--include", metavar="DIR", help="A folder of third-party headers. Repeatable.")
]
