import pytest

from guardcal.domain.access import ADMIN, Grant
from guardcal.runtime import clock
from guardcal.runtime.keyring import Keyring
from guardcal.storage import keys
from guardcal.workflows.keys import create_key, revoke_key


def issue(database):
    issued = create_key(database, Grant("test", ("read",), ("*",)), ADMIN, clock.now())
    return issued.key, issued.secret


def test_a_key_issued_in_the_middle_of_a_refresh_can_still_be_revoked(database, monkeypatch):
    keyring, load, issued = Keyring(database, "admin"), keys.by_digest, []

    def issue_then_load(connection):
        issued.extend(issue(database))
        return load(connection)

    with monkeypatch.context() as patch:
        patch.setattr(keys, "by_digest", issue_then_load)
        keyring.refresh()
    key, secret = issued
    assert keyring.caller(secret)
    revoke_key(database, key.id, ADMIN, clock.now())
    keyring.refresh()
    assert keyring.caller(secret) is None


@pytest.mark.parametrize("count", [0, 2])
def test_unchanged_keys_are_not_loaded_again(database, monkeypatch, count):
    secrets = [issue(database)[1] for _ in range(count)]
    keyring = Keyring(database, "admin")
    keyring.refresh()
    monkeypatch.delattr(keys, "by_digest")
    keyring.refresh()
    assert all(map(keyring.caller, ["admin", *secrets]))


def test_an_admin_key_read_from_a_file_works_without_its_newline(database):
    assert Keyring(database, "admin\n").caller("admin") == ADMIN
