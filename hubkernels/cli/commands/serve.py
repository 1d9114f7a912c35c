from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hubkernels

HubDirectory = Annotated[Path, Argument(metavar="DIR", help="The hub directory. It is made if missing.")]


def serve(
    directory: HubDirectory,
    host: Annotated[
        str, Option(help="The address to listen on. Beyond loopback it needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port. 0 takes any free one.")] = 8765,
    trust: Annotated[
        list[str] | None,
        Option(metavar="ORG", help="Clients load this organization without trust_remote_code. Repeatable."),
    ] = None,
) -> None:
    """Serve a directory as a hub for kernel repos."""
    import logging
    import sys

    def ready(url: str, guarded: bool) -> None:
        writers = (
            "Writing needs a token."
            if guarded
            else "Only you may write, until `hubkernels token` makes a token."
        )
        print(f"Serving {directory} at {url}. {writers}", file=sys.stderr)
        print(f"export HF_ENDPOINT={url}", flush=True)

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("hubkernels.server").setLevel(logging.INFO)
    hubkernels.serve(directory, host, port, trust or (), ready)
