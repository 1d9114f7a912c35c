import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hubkernels.errors import HubError
from hubkernels.server.store import FORMAT, Store


def test_many_open_a_new_directory_at_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        stores = list(pool.map(Store, [tmp_path / "a hub?#é"] * 8))
    with stores[0].reading() as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT,)


def test_a_newer_format_is_refused_untouched(tmp_path):
    Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "hub.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = (tmp_path / "hub.sqlite").read_bytes()
    with pytest.raises(HubError, match=f"has format {FORMAT + 1}"):
        Store(tmp_path)
    assert (tmp_path / "hub.sqlite").read_bytes() == before


def test_what_is_no_hub_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for path, cause in (
        (tmp_path, "other files"),
        (tmp_path / "notes", "a file"),
        (tmp_path / "notes/x", "cannot use"),
    ):
        with pytest.raises(HubError, match=cause):
            Store(path)
    with pytest.raises(HubError, match="no hub here"):
        Store(tmp_path / "typo", create=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "hub.sqlite").write_text("not a database, " * 100)
    with pytest.raises(HubError, match="backup"):
        Store(tmp_path)


def test_abandoned_uploads_are_removed_and_slow_ones_kept(tmp_path):
    Store(tmp_path)
    for name in ("abandoned", "slow"):
        (tmp_path / "incoming" / name).mkdir(parents=True)
        (tmp_path / "incoming" / name / "partial").touch()
        os.utime(tmp_path / "incoming" / name, (0, 0))
    os.utime(tmp_path / "incoming/abandoned/partial", (0, 0))
    Store(tmp_path)
    assert [path.name for path in tmp_path.glob("incoming/*")] == ["slow"]
