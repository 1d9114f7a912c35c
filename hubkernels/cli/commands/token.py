from typing import Annotated

from typer import Argument, Option

from hubkernels.cli import options
from hubkernels.cli.commands.serve import HubDirectory
from hubkernels.cli.output import print_json, print_table
from hubkernels.errors import UsageError


def token(
    directory: HubDirectory,
    name: Annotated[str | None, Argument(help="Who the token is for. Without it, list the tokens.")] = None,
    read_only: Annotated[
        bool, Option("--read-only", help="It reads private repos and cannot write.")
    ] = False,
    org: Annotated[
        list[str] | None, Option("--org", metavar="ORG", help="Only for this organization. Repeatable.")
    ] = None,
    revoke: Annotated[bool, Option("--revoke", help="End the token of this name, at once.")] = False,
    as_json: options.Json = False,
) -> None:
    """Make, list or revoke a hub directory's tokens."""
    from hubkernels.server import tokens
    from hubkernels.server.store import Store

    if name is None and (read_only or org or revoke):
        raise UsageError(
            "The token's name is missing.", "Run `hubkernels token DIR NAME` with these options."
        )
    store = Store(directory, create=name is not None and not revoke)
    if name is None:
        grants = tokens.list_tokens(store)
        rows = [
            (each.name, "write" if each.writes else "read", " ".join(each.organizations) or "all")
            for each in grants
        ]
        print_json(grants) if as_json else print_table(("NAME", "ACCESS", "ORGANIZATIONS"), rows)
    elif revoke:
        tokens.revoke_token(store, name)
    else:
        secret = tokens.create_token(store, name, writes=not read_only, organizations=org or ())
        print_json({"name": name, "token": secret}) if as_json else print(secret)
