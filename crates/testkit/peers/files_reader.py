"""Replays the folders of a `files` destination, as a consumer would.

Files hold no key, and some no types. Those, and which table feeds a folder, are taken from Wakeline's ledgers.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from pyarrow import fs

from cells import NOT_A_SOURCE_TABLE, Cell, Contents, cell, contents, raw
from delta_reader import Lake
from files_formats import Row, Style, engine

FILE_NAME = re.compile(r"\d{4}-\d\d-\d\d/(?P<commit>\d{12})-\d{5}-of-(?P<count>\d{5})\.[a-z.]+")


def commit_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


@dataclass
class Feed:
    home: Path
    entry: dict[str, Any]
    style: Style
    reader: str

    def __post_init__(self) -> None:
        schema = (self.entry["checkpoint"] or {}).get("layout", {}).get("schema", {"columns": [], "key": []})
        self.columns = {it["name"]: it for it in schema["columns"]}
        self.live = [name for name, column in self.columns.items() if not column.get("retired")]
        self.identity = [self.live[index] for index in schema["key"]] or [*self.live, "_wl_raw"]
        self.has_key = bool(schema["key"])
        self.files = sorted((path for path in self.home.rglob("*") if path.is_file()), key=lambda path: path.name)
        self.header: list[str] | None = None
        self.changes: list[Row] = []
        for path in self.files:
            self.header, rows = self.style.read(self.reader, path)
            self.changes += [row | {"_wl_commit": commit_of(path)} for row in rows]
        self.changes.sort(key=lambda row: row["_wl_position"])

    def versions(self) -> Iterator[list[Row]]:
        """The table after each commit."""
        table: dict[str, list[Row]] = {}
        for _, changes in groupby(self.changes, lambda row: row["_wl_commit"]):
            for row in changes:
                key = repr([row.get(self.style.stored_name(name)) for name in self.identity])
                match row["_wl_op"]:
                    case "t":
                        table.clear()
                    case "d":
                        del table.get(key, [])[-1:]
                    case "r" | "c" | "u":
                        table[key] = [row] if self.has_key else [*table.get(key, []), row]
                    case op if op != "g":
                        raise ValueError(f"unknown operation {op}")
            yield [row for rows in table.values() for row in rows]

    def value(self, row: Row, name: str) -> object:
        return self.style.value(row.get(self.style.stored_name(name)), self.columns[name]["type"])

    def cells(self, row: Row) -> list[Cell]:
        unfit = json.loads(row["_wl_raw"] or "{}")
        return [raw(unfit[name]) if name in unfit else cell(self.value(row, name)) for name in self.live]

    def contents(self) -> Contents:
        rows: list[Row] = []
        for version in self.versions():
            rows = version
        stored = [name for name in self.header or () if not name.startswith("_wl_")]
        if self.header is not None and stored != list(map(self.style.stored_name, self.columns)):
            return contents(stored, [])
        return contents(self.live, map(self.cells, rows))


@contextmanager
def local_copy(lake: dict[str, Any]) -> Iterator[Path]:
    place = Lake(**lake)
    if not place.storage:
        yield Path(place.root)
        return
    with TemporaryDirectory() as folder:
        system, root = place.files
        for info in system.get_file_info(fs.FileSelector(root, recursive=True)):
            path = Path(folder + info.path.removeprefix(root))
            if info.is_file and "/.wakeline/current/" not in info.path:
                path.parent.mkdir(parents=True, exist_ok=True)
                # A running program removes old entries.
                with suppress(FileNotFoundError), system.open_input_file(info.path) as file:
                    path.write_bytes(file.read())
        yield Path(folder)


def newest_entry(desk: Path) -> dict[str, Any] | None:
    while entries := sorted(desk.glob("*.entry")):
        with suppress(FileNotFoundError):
            return dict(json.loads(entries[-1].read_bytes()))
    return None


def ledgers(root: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each folder with its newest entry."""
    for desk in root.glob(".wakeline/feeds/*/*"):
        if entry := newest_entry(desk):
            yield root / desk.parent.name / desk.name, entry


def tables(root: Path, namespace: str) -> dict[str, tuple[Path, dict[str, Any]]]:
    fed = (it for it in ledgers(root) if it[1]["checkpoint"] and it[1]["source"]["schema"] == namespace)
    return {entry["source"]["name"]: (home, entry) for home, entry in fed}


def read_tables(lake: dict[str, Any], style: dict[str, str], reader: str, namespace: str) -> dict[str, Contents]:
    with local_copy(lake) as root:
        found = tables(root, namespace).items()
        feeds = {
            name: Feed(*it, Style(**style), reader) for name, it in found if not NOT_A_SOURCE_TABLE.fullmatch(name)
        }
        return {name: feed.contents() for name, feed in feeds.items() if is_settled(feed)}


def is_settled(feed: Feed) -> bool:
    """While a program runs, a folder may be ahead of the entry that was read, or behind it."""
    expected = {Path(file["path"]).name for file in feed.entry["files"]}
    is_owed = "owed" in feed.entry["checkpoint"]
    return not is_owed and expected <= {path.name for path in feed.files}


def changes(lake: dict[str, Any], style: dict[str, str], reader: str, namespace: str, table: str) -> list[str]:
    """In order, each as its operation and its live columns."""
    with local_copy(lake) as root:
        feed = Feed(*tables(root, namespace)[table], Style(**style), reader)
        values = ([row["_wl_op"], *(feed.value(row, name) for name in feed.live)] for row in feed.changes)
        return [" ".join(str(value) for value in row if value is not None) for row in values]


def versions(
    lake: dict[str, Any], style: dict[str, str], reader: str, namespace: str, table: str, select: str
) -> list[str | None]:
    with local_copy(lake) as root:
        feed, found = Feed(*tables(root, namespace)[table], Style(**style), reader), []
        named = [name for name in feed.live if name in select] or feed.live
        for rows in feed.versions():
            engine().register("t", pa.table({name: [feed.value(row, name) for row in rows] for name in named}))
            found += [value for (value,) in engine().execute(f"SELECT ({select})::VARCHAR FROM t").fetchall()]
        return found


def problems_of(feed: Feed) -> Iterator[str]:
    names = [FILE_NAME.fullmatch(str(path.relative_to(feed.home))) for path in feed.files]
    if not all(names):
        yield "a file has a strange name"
    parts = Counter((name["commit"], int(name["count"])) for name in names if name)
    yield from (f"commit {commit} lacks files" for (commit, count), found in parts.items() if found != count)
    if len({row["_wl_position"] for row in feed.changes}) != len(feed.changes):
        yield "a position is there twice"
    if (commits := [row["_wl_commit"] for row in feed.changes]) != sorted(commits):
        yield "the commits are not in the order of their positions"
    if len(feed.changes) != feed.entry["rows"]:
        yield f"it has {len(feed.changes)} rows, and {feed.entry['rows']} were committed"
    # A change that was written again would have a new position, but the same transaction.
    logged = {(row["_wl_transaction"], row["_wl_commit"]) for row in feed.changes if row["_wl_transaction"]}
    twice = [transaction for transaction, count in Counter(it for it, _ in logged).items() if count > 1]
    yield from (f"transaction {transaction} is in two commits" for transaction in twice)


def audit(lake: dict[str, Any], style: dict[str, str], reader: str) -> list[str]:
    with local_copy(lake) as root:
        feeds = [Feed(home, entry, Style(**style), reader) for home, entry in ledgers(root)]
        hidden = [path for path in root.glob(".wakeline/**/*") if path.suffix in (".parquet", ".avro", ".orc", ".gz")]
        found = [f"{feed.home.name}: {problem}" for feed in feeds for problem in problems_of(feed)]
        return found + [f"a glob would meet {path.relative_to(root)}" for path in hidden]
