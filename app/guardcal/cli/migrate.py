"""`guardcal migrate`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from guardcal.cli.common.output import say

if TYPE_CHECKING:
    from guardcal.runtime.settings import Settings


def migrate(
    distribute: Annotated[
        bool,
        typer.Option(
            "--distribute", help="On a Citus coordinator, shard the large tables by stream."
        ),
    ] = False,
) -> None:
    """Bring the database up to this release's schema. `serve` does this too."""
    from guardcal.runtime.settings import load_settings

    say(f"The database at {migrate_database(load_settings(), distribute)} is up to date.")


def migrate_database(settings: "Settings", distribute: bool = False) -> str:
    """Apply pending migrations. Gives the database's address, fit to print."""
    from guardcal.storage.db import shards
    from guardcal.storage.db.database import Database
    from guardcal.storage.db.engines import place
    from guardcal.storage.db.migrate import migrate as upgrade

    with closing(Database(settings.database_url.get_secret_value())) as database:
        upgrade(database, distribute=distribute)
        if distribute:
            with database.read() as connection:
                spread = shards.nodes(connection)
            say(f"Sharded by stream: {', '.join(shards.SHARDED)}.")
            say(f"Shards of each: {', '.join(f'{n} on {node}' for node, n in spread.items())}.")
        return place(database.engine)
