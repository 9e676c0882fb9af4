import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from guardcal.storage.db.tables import metadata


@pytest.mark.filterwarnings("error")
def test_the_migrations_build_exactly_the_models(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, metadata) == []
