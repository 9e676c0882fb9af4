"""`guardcal keys`."""

from typing import Annotated

import typer

from guardcal.cli.common.flags import AsJson
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.cli.common.remote import call, call_pages

app = typer.Typer(
    help="Manage API keys. Set GUARDCAL_API_KEY to the admin key.", no_args_is_help=True
)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Shown in events.")],
    scope: Annotated[
        list[str] | None,
        typer.Option(help="read, write or admin; may be repeated.", show_default="read, write"),
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(help="A pattern such as 'acme:*'; may be repeated.", show_default="all"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Issue a key, and print it alone on standard output."""
    given = {"name": name, "scopes": scope, "sources": source}
    key = call("POST", "/v1/keys", body={field: v for field, v in given.items() if v})
    if as_json:
        return print_json(key)
    covers = f"{' and '.join(key['scopes'])} on {', '.join(key['sources'])}"
    say(f"Key {key['id']} has {covers}. It is shown only this once.", stderr=True)
    return say(key["key"])


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    keys = call_pages("/v1/keys", "keys")
    if as_json:
        return print_json({"keys": keys})
    rows = (
        (k["id"], k["name"], ", ".join(k["scopes"]), ", ".join(k["sources"]), k["created_at"][:10])
        for k in keys
    )
    return print_table(("Id", "Name", "Scopes", "Sources", "Created"), rows)


@app.command()
def revoke(id: Annotated[int, typer.Argument(help="From `guardcal keys list`.")]) -> None:
    """Revoke a key, on every replica."""
    call("DELETE", f"/v1/keys/{id}")
    say(f"Revoked key {id}.")
