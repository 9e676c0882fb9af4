"""`serve` and `migrate`: several at once, and what they say when they cannot start."""

import multiprocessing
import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from guardcal.cli import migrate as migrate_command
from guardcal.domain.errors import GuardcalError
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.load import replicas, sql
from tests.support.pgbouncer import pooled
from tests.support.processes import free_port
from tests.support.server import GUARDCAL, environment

PASSWORD = "hunter2"


def test_migrations_begun_at_the_same_instant_take_turns(database_url):
    forked = multiprocessing.get_context("fork")
    barrier = forked.Barrier(6)

    def run():
        with closing(Database(database_url)) as database:
            barrier.wait()
            migrate(database)

    processes = [forked.Process(target=run) for _ in range(barrier.parties)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * barrier.parties
    assert len(sql(database_url, "SELECT * FROM guardcal_version")) == 1
    assert len(sql(database_url, "SELECT * FROM policies")) == 1


def test_servers_started_at_once_share_a_new_sqlite_file(new_database):
    """Those on Postgres are started the same way in test_replicas."""
    with replicas(3, new_database("sqlite")) as servers:
        counts = [server.stream("a").post([0.1])["n"] for server in servers]
    assert counts == [1, 2, 3]


@pytest.fixture
def complaint(monkeypatch):
    """What `migrate` fails with under these settings, which must be one line with no secret."""

    def run(**settings):
        monkeypatch.setattr(os, "environ", environment(**settings))
        with pytest.raises(GuardcalError) as caught:
            migrate_command.migrate()
        message = str(caught.value)
        assert "\n" not in message
        assert PASSWORD not in message
        return message

    return run


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("{password}", "must be postgresql://"),
        ("mysql://me:{password}@127.0.0.1:{port}/db", "must be postgresql://"),
        ("postgresql://me:{password}/db", "must be postgresql://"),
        ("postgresql://me:a@{password}@127.0.0.1:{port}/db", "%40"),
        ("postgresql://me:a@b/{password}@127.0.0.1:{port}/db", "%40"),
        ("postgresql://me:{password}@127.0.0.1:{port},127.0.0.1:{port}/db", "host=127.0.0.1,127"),
        ("postgresql://me:{password},x/db", "must be postgresql://"),
        ("postgresql://me:{password}%20,x/db", "must be postgresql://"),
        ("sqlite://", "sqlite:///FILE"),
        ("sqlite://me:{password}@host/file", "sqlite:///FILE"),
        ("sqlite:///{folder}/missing/a.db", "unable to open database file"),
        ("postgresql://me:{password}@127.0.0.1:{port}/db", "me:***@127.0.0.1"),
        ("postgres://127.0.0.1:{port}/db?password={password}", "Connection refused"),
        ("postgresql://me:{password}@127.0.0.1:{port}/db?ssl=on", 'option "ssl"'),
    ],
)
def test_a_bad_url_is_explained_without_its_password(complaint, tmp_path, url, words):
    url = url.format(password=PASSWORD, port=free_port(), folder=tmp_path)
    assert words in complaint(database_url=url)


def test_a_file_that_is_not_a_database_is_left_alone(complaint, tmp_path):
    (path := tmp_path / "scores.csv").write_text(text := "score\n0.5\n" * 100)
    assert "not a database" in complaint(database_url=f"sqlite:///{path}")
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_streams", "0"),
        ("keep_scores_seconds", "35d"),
        ("publish_seconds", "nan"),
        ("webhook_url", f"ftp://me:{PASSWORD}@127.0.0.1/"),
        ("webhook_secret", f"whsec_{PASSWORD}!"),
    ],
)
def test_a_bad_setting_is_named(complaint, name, value):
    assert complaint(**{name: value}).startswith(f"GUARDCAL_{name.upper()}: ")


def test_a_database_from_a_newer_release_is_refused(complaint, database, database_url):
    sql(database_url, "UPDATE guardcal_version SET version_num = '9999'")
    assert "newer guardcal" in complaint(database_url=database_url)


def test_a_database_that_cannot_hold_every_name_is_refused(complaint, postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute("CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0")
    with pooled(postgres.url("western")) as through:
        for url in (postgres.url("western"), through):
            assert "its encoding is LATIN1" in complaint(database_url=url)


def test_an_old_sqlite_is_refused_before_a_file_is_made(complaint, monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    message = complaint(database_url=f"sqlite:///{tmp_path}/a.db")
    assert "has SQLite 3.34.1, and guardcal needs 3.35" in message
    assert not list(tmp_path.iterdir())


def run_serve(port, **settings):
    command = [GUARDCAL, "serve", "--port", str(port)]
    done = subprocess.run(command, env=environment(**settings), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_serve_reports_a_busy_port_before_touching_the_database(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = run_serve(port, database_url=f"sqlite:///{tmp_path}/a.db")
    assert line.startswith(f"Error: Cannot listen on 127.0.0.1, port {port}: Address already")
    assert not list(tmp_path.iterdir())


def test_serve_reports_an_unreachable_database_in_one_line():
    line = run_serve(
        free_port(), database_url=f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}"
    )
    assert line.startswith("Error: Cannot prepare the database at postgresql://me:***@")
    assert PASSWORD not in line
