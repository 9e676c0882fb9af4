from contextlib import closing

from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.storage.scores.write import stored_ids

FILL = """
INSERT INTO scores (stream_id, seq, sent_seq, score, observed_at, received_at, label, late, id)
SELECT {}, i, i, 0.1, now(), now(), 'benign', false, i FROM generate_series(1, 20000) i
"""
ENTRIES_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE '%%scores%%'
"""


def test_checking_ids_does_not_read_a_stream_that_postgres_has_not_analysed(new_database):
    with closing(Database(new_database("postgres"))) as database:
        migrate(database)
        with database.write() as connection:
            for statement in (FILL.format(1), "ANALYZE scores", FILL.format(2)):
                connection.exec_driver_sql(statement)
            before = connection.exec_driver_sql(ENTRIES_READ).scalar()
            found = stored_ids(connection, 2, [str(i) for i in range(19_999, 21_000)])
            assert found == {"19999", "20000"}
            assert connection.exec_driver_sql(ENTRIES_READ).scalar() - before < 100
