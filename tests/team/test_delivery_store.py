"""What a channel keeps across restarts."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from jiuwen_team.channels.delivery_store import DeliveryStore
from jiuwen_team.channels.platform import Incoming

FIRST_SCHEMA = """
CREATE TABLE messages (chat, id, at, waiting, PRIMARY KEY (chat, id));
CREATE INDEX messages_by_age ON messages (at);
CREATE TABLE notes (chat, team, round, message, PRIMARY KEY (chat, team));
CREATE TABLE parts (chat, reply, part, PRIMARY KEY (chat, reply, part));
"""
ONE, TWO = (Incoming(id=id, chat="7", sender="ann", text="Hi", private=True, mentioned=False) for id in "21")


def test_a_file_of_the_first_release_is_read_and_written(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "slack.db", isolation_level=None)) as db:
        db.executescript(FIRST_SCHEMA)
        db.execute("INSERT INTO messages VALUES ('7', '2', ?, ?)", [time.time(), ONE.model_dump_json()])
        db.executescript("INSERT INTO notes VALUES ('7', 't', '1', '50'); INSERT INTO parts VALUES ('7', 'r', '0')")
    with closing(DeliveryStore(file)) as store:
        assert (store.enter(ONE), store.enter(TWO), store.waiting()) == (False, True, [ONE, TWO])
        assert store.note("7", "t", "1") == "50"
        store.taken(ONE)
        store.keep_note("7", "t", "2", "051")
        for part in "01":
            store.keep_part("7", "r", part)
    with closing(DeliveryStore(file)) as store:
        assert (store.waiting(), store.sent_parts("7", "r")) == ([TWO], {"0", "1"})
        assert (store.note("7", "t", "1"), store.note("7", "t", "2")) == (None, "051")
        store.forget_replies("7")
        assert store.sent_parts("7", "r") == set()


def test_importing_the_store_does_not_import_sqlite_utils():
    script = "import sys, jiuwen_team.channels.delivery_store; print('sqlite_utils' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
