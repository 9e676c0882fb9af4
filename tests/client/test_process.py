"""Forks, exits and signals, each in a process of its own."""

import subprocess
import sys
import textwrap

from guardcal.client import Stats


def run(server, program, **options):
    start = f"""
        import os, signal, sys, threading, time
        from guardcal.client import Client
        client = Client({server.url!r}, **{options!r})
        guard = client.guard("chat", fallback=0.5)
    """
    source = textwrap.dedent(start) + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=25
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_a_program_that_just_ends_posts_its_scores(stand_in):
    assert run(stand_in, "guard.check(1); guard.check(2)").stderr == ""
    assert stand_in.scores() == [1, 2]


def test_a_hung_service_cannot_keep_a_program_from_ending(stand_in):
    stand_in.hang()
    assert "1 scores not confirmed" in run(stand_in, "guard.check(1)", timeout=0.2).stderr


def test_forks_under_load_post_their_own_scores_and_never_their_parents(stand_in):
    stand_in.serve(0.25)
    program = """
        assert client.flush()
        busy = threading.Thread(target=lambda: [guard.check(-i) for i in range(1, 20_001)])
        busy.start()
        children = []
        for child in range(3):
            guard.check(100 + child)
            if not (pid := os.fork()):
                assert guard.check(child).threshold == 0.25
                sys.exit()
            children.append(pid)
        busy.join()
        assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 3
    """
    run(stand_in, program, timeout=20)
    assert sorted(stand_in.scores()) == [*range(-20_000, 3), *range(100, 103)]


def test_a_child_refreshes_without_being_asked(down):
    down.start().serve(0.25)
    program = """
        assert client.flush()
        forked = time.monotonic()
        if pid := os.fork():
            sys.exit(os.waitpid(pid, 0)[1])
        time.sleep(0.1)
        while guard.check(0).age_seconds > time.monotonic() - forked - 0.1:
            time.sleep(0.01)
        print("refreshed")
    """
    assert run(down, program, refresh_seconds=0.02).stdout == "refreshed\n"


def test_a_signal_handler_can_close_the_client(stand_in):
    program = """
        signal.signal(signal.SIGTERM, lambda *_: (client.close(), os._exit(0)))
        guard.check(1)
        signal.raise_signal(signal.SIGTERM)
    """
    run(stand_in, program)
    assert stand_in.scores() == [1]


def test_a_closed_client_still_decides_and_says_that_it_posts_nothing(stand_in, connect, warned):
    stand_in.serve(0.25)
    with connect(stand_in.url) as client:
        guard = client.guard("chat", fallback=0.5)
    assert [guard.check(0.3).flagged for _ in range(2)] == [True, True]
    assert not client.flush()
    assert client.stats() == Stats(queued=2, sent=0, dropped=0)
    [warning] = warned()
    assert "closed" in warning
