"""Postgres as others have set it up: odd defaults for sessions, several hosts, a socket."""

import time
import uuid
from contextlib import closing, nullcontext
from urllib.parse import quote

import psycopg
import pytest
import sqlalchemy as sa

from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.storage.db.tables import scores
from tests.support.clocked import Clocked
from tests.support.incidents import traffic
from tests.support.oracle import oracle_threshold
from tests.support.pgbouncer import pooled
from tests.support.processes import free_port

ODD = {
    "extra_float_digits": "-10",
    "DateStyle": "German, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kathmandu",
    "bytea_output": "escape",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
    "default_transaction_isolation": "serializable",
    "idle_session_timeout": "400ms",
}
WHEN = "2026-03-04T05:06:07.000008Z"


@pytest.mark.parametrize(("setup", "encoding"), [("direct", "SQL_ASCII"), ("pgbouncer", "UTF8")])
def test_no_session_setting_changes_a_reply(postgres, start_server, setup, encoding):
    url = postgres.url(name := f"odd_{uuid.uuid4().hex}")
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
        for setting, value in ODD.items():
            admin.execute(f"ALTER DATABASE {name} SET {setting} = '{value}'")
    with pooled(url) if setup == "pgbouncer" else nullcontext(url) as through:
        server = start_server(through)
        stream = server.stream("a")
        # Rounded to 15 digits, the threshold would flag the many scores that equal it.
        sent = [*(traffic(600) / 10).tolist(), *[0.1 + 0.2] * 400]
        stream.set_policy(max_age_seconds=None)
        details = {"observed_at": WHEN, "group": "日本\\", "tags": {"🙂": "é"}}
        assert (
            stream.post(sent, observed_at=WHEN)["threshold"] == oracle_threshold(sent) == 0.1 + 0.2
        )
        time.sleep(0.6)  # Until every connection that rests has been closed.
        stream.post([0.1 + 0.2] * 20 + [0.1, 0.9], **details)

        rows = stream.scores()
        assert sorted(row["score"] for row in rows) == sorted([*sent, *[0.1 + 0.2] * 20, 0.1, 0.9])
        assert all(details.items() <= row.items() for row in rows[-22:])
        assert [row["score"] for row in rows if row["flagged"]] == [0.9]
        assert stream.get("/groups")["groups"][0]["flagged"] == 1
        for path in ("/v1/report", "/v1/events", "/v1/sources", "/metrics", "/"):
            assert server.http.get(path).status_code == 200
        for route in ("/history", "/drift", "/interval"):
            stream.get(route)
        assert "failed" not in server.log
        assert "unavailable" not in server.log


def test_parameters_arrive_whole(new_database):
    """It takes a Citus cluster to fail this, since there they are passed on as text."""
    url = sa.make_url(new_database("postgres"))
    options = f"{url.query.get('options', '')} -cextra_float_digits=0 -cDateStyle=German"
    odd = url.update_query_dict({"options": options}).render_as_string(hide_password=False)
    with closing(Database(odd)) as database:
        migrate(database)
        stream = Clocked(database, "a")
        arrived = stream.now
        stream.post([0.1 + 0.2] * 200)
        same = (scores.c.score == 0.1 + 0.2, scores.c.received_at == arrived)
        with database.read() as connection:
            assert connection.scalar(sa.select(sa.func.count()).where(*same)) == 200


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://guardcal@127.0.0.1:{closed},127.0.0.1:{port}/postgres",
        "postgres://guardcal:p%40ss@[::1]:{closed},127.0.0.1:{port}/postgres?sslmode=disable",
        "postgresql://guardcal@/postgres?host=/nowhere,127.0.0.1&port={port}",
        "postgresql+psycopg://guardcal@/postgres?host=127.0.0.1:{closed}&host=127.0.0.1:{port}",
        "postgresql://guardcal@{escaped}:{port}/postgres",
        "postgresql://guardcal@{escaped}/postgres?port={port}",
        "postgresql:///postgres?host={folder}&port={port}&user=guardcal",
        "postgresql://guardcal@:{port}/postgres?host={folder}",
        "postgresql://?host={folder}&port={port}&user=guardcal&dbname=postgres",
    ],
)
def test_the_urls_that_libpq_takes(postgres, form):
    folder = str(postgres.folder)
    url = form.format(
        port=postgres.port, closed=free_port(), folder=folder, escaped=quote(folder, "")
    )
    with closing(Database(url)) as database, database.write() as connection:
        assert connection.exec_driver_sql("SHOW port").scalar() == str(postgres.port)


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres, own_postgres):
    name = postgres.new_database().rpartition("/")[2]
    with psycopg.connect(own_postgres.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    url = f"postgresql://guardcal@127.0.0.1:{own_postgres.port},127.0.0.1:{postgres.port}/{name}"
    with closing(Database(url)) as database:
        assert database.check()
