"""Reads and edits Delta tables with DuckDB and the `deltalake` package.

A lake is its root and, unless it is local, PyIceberg's properties for its storage.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyarrow import fs

import duck
from cells import NOT_A_SOURCE_TABLE, Contents
from lake_reader import source_view


def engine() -> duckdb.DuckDBPyConnection:
    return duck.reader("httpfs", "delta")


@dataclass
class Lake:
    root: str
    storage: dict[str, str] = field(default_factory=dict)

    @cached_property
    def options(self) -> dict[str, str]:
        if connection := self.storage.get("adls.connection-string"):
            parts = dict(part.split("=", 1) for part in connection.split(";"))
            keys = {"account_name": "AccountName", "account_key": "AccountKey", "endpoint": "BlobEndpoint"}
            return {ours: parts[theirs] for ours, theirs in keys.items()} | {"allow_http": "true"}
        given = {key.removeprefix("s3.").replace("-", "_"): value for key, value in self.storage.items()}
        names = ("endpoint", "region", "access_key_id", "secret_access_key")
        return {name: given[name] for name in names} | {"allow_http": "true"} if self.storage else {}

    @cached_property
    def files(self) -> tuple[fs.FileSystem, str]:
        """With the root's path in it."""
        if connection := self.storage.get("adls.connection-string"):
            from adlfs import AzureBlobFileSystem

            azure = AzureBlobFileSystem(
                connection_string=connection, skip_instance_cache=True, use_listings_cache=False
            )
            return fs.PyFileSystem(fs.FSSpecHandler(azure)), f"{self.root.split('//')[1].split('@')[0]}/lake"
        if not (keys := self.options):
            return fs.LocalFileSystem(), self.root
        login = {"access_key": keys["access_key_id"], "secret_key": keys["secret_access_key"]}
        s3 = fs.S3FileSystem(endpoint_override=keys["endpoint"], region=keys["region"], **login)
        return s3, self.root.removeprefix("s3://")

    def logs(self) -> dict[str, list[str]]:
        """Each table's folder from the root, with its entries, the newest first."""
        system, root = self.files
        found: dict[str, list[str]] = {}
        exists = system.get_file_info(root).type == fs.FileType.Directory
        for info in system.get_file_info(fs.FileSelector(root, recursive=True)) if exists else ():
            home, _, name = info.path.partition("/_delta_log/")
            if name.endswith(".json"):
                found.setdefault(home.removeprefix(root), []).append(info.path)
        return {home: sorted(entries, reverse=True) for home, entries in found.items()}

    def notes(self, entries: list[str]) -> Iterator[dict[str, Any]]:
        for entry in entries:
            with self.files[0].open_input_stream(entry) as stream:
                actions = [json.loads(line) for line in stream.read().splitlines()]
            yield from (json.loads(it["domainMetadata"]["configuration"]) for it in actions if "domainMetadata" in it)

    def tables(self, namespace: str) -> dict[str, str]:
        """Folders do not spell every name, so the names are taken from Wakeline's notes."""
        notes = {home: next(self.notes(entries)) for home, entries in self.logs().items()}
        sources = {home: note["source"] for home, note in notes.items() if note["checkpoint"]}
        return {source["name"]: self.root + home for home, source in sources.items() if source["schema"] == namespace}

    def open(self, location: str, version: int | None = None) -> DeltaTable:
        return DeltaTable(location, version, storage_options=self.options)

    def read(self, reader: str, location: str, condition: str = "true") -> pa.Table:
        if reader == "deltalake":
            return query(self.open(location), f"SELECT * FROM t WHERE {condition}")
        if self.storage:
            duck.use_s3(engine(), self.storage)
        return (
            engine().execute(f"SELECT * FROM delta_scan({duck.literal(location)}) WHERE {condition}").to_arrow_table()
        )


def query(table: DeltaTable, sql: str) -> pa.Table:
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all())


def read_tables(lake: dict[str, Any], namespace: str, reader: str) -> dict[str, Contents]:
    place = Lake(**lake)
    while True:
        logs = place.logs()
        try:
            tables = place.tables(namespace).items()
            return {
                name: source_view(place.read(reader, at))
                for name, at in tables
                if not NOT_A_SOURCE_TABLE.fullmatch(name)
            }
        except Exception:
            # A running program may have renamed a table since it was listed.
            if place.logs() == logs:
                raise


def select(lake: dict[str, Any], namespace: str, table: str, reader: str, condition: str) -> Contents:
    place = Lake(**lake)
    return source_view(place.read(reader, place.tables(namespace)[table], condition))


def versions(lake: dict[str, Any], namespace: str, table: str, select: str) -> list[str | None]:
    """One value for each of the newest versions in which rows or columns changed."""
    place = Lake(**lake)
    location = place.tables(namespace)[table]
    found: list[str | None] = []
    before: object = None
    newest = place.open(location).version()
    for number in range(max(0, newest - 60), newest + 1):
        version = place.open(location, number)
        rows = query(version, "SELECT * FROM t")
        # While a copy grows, entries change nothing that readers see. Before the first is whole, they see no rows.
        if (state := (rows.column_names, sorted(map(str, rows.to_pylist())))) != before and (found or len(rows)):
            engine().register("t", rows)
            found += [value for (value,) in engine().execute(f"SELECT ({select})::VARCHAR FROM t").fetchall()]
        before = state
    return found


def facts(lake: dict[str, Any], namespace: str, table: str) -> dict[str, object]:
    place = Lake(**lake)
    location = place.tables(namespace)[table]
    found = place.open(location)
    return {
        "files": len(found.file_uris()),
        "vectors": pa.table(found.deletion_vectors().read_all()).num_rows,
        "features": sorted(found.protocol().reader_features or []),
        "entries": len(place.logs()[location.removeprefix(place.root)]),
    }


def add_column(table: DeltaTable, home: Path) -> None:
    """By hand, and so only in a folder: the package adds no column to a table that maps them."""
    metadata, schema = table.metadata(), json.loads(table.schema().to_json())
    number = int(metadata.configuration["delta.columnMapping.maxColumnId"]) + 1
    mapping = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": "col-theirs"}
    schema["fields"].append({"name": "theirs", "type": "string", "nullable": True, "metadata": mapping})
    action = {
        "id": metadata.id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": [],
        "configuration": metadata.configuration | {"delta.columnMapping.maxColumnId": str(number)},
    }
    (home / f"_delta_log/{table.version() + 1:020}.json").write_text(json.dumps({"metaData": action}))


def optimize(table: DeltaTable, home: Path) -> None:
    """By hand too, of a table with one file and no vector. As in Spark, timestamps become INT96."""
    [file] = map(Path, table.file_uris())
    rows, merged = pq.read_table(file), home / "merged rows.parquet"
    pq.write_table(rows, merged, use_deprecated_int96_timestamps=True, store_schema=False)
    add = {"path": quote(merged.name), "partitionValues": {}, "size": merged.stat().st_size, "modificationTime": 0}
    actions = [
        {"remove": {"path": str(file.relative_to(home)), "dataChange": False}},
        {"add": add | {"dataChange": False, "stats": json.dumps({"numRecords": len(rows)})}},
    ]
    (home / f"_delta_log/{table.version() + 1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def meddle(lake: dict[str, Any], namespace: str, table: str, action: str) -> None:
    place = Lake(**lake)
    if action == "create":
        return write_deltalake(
            f"{place.root}/{namespace}/{table}", pa.table({"theirs": [42]}), storage_options=place.options
        )
    found = place.open(place.tables(namespace)[table])
    data = query(found, "SELECT * FROM t ORDER BY 1")
    (first, second), rows = data.column_names[:2], data.to_pylist()
    is_lowest = f'"{first}" = {rows[0][first]!r}' if rows else "false"

    def append(row: dict[str, Any]) -> None:
        write_deltalake(found, pa.Table.from_pylist([row], data.schema), mode="append")

    match action:
        case "delete_row":
            found.delete(is_lowest)
        case "delete_rows":
            found.delete()
        case "update_value":
            found.delete(is_lowest)
            append({**rows[0], second: "theirs" if isinstance(rows[0][second], str) else rows[0][second] + 1})
        case "append_row":
            append({**rows[-1], first: rows[-1][first] + 1000})
        case "add_column":
            add_column(found, Path(place.tables(namespace)[table]))
        case "optimize":
            optimize(found, Path(place.tables(namespace)[table]))
        case "checkpoint":
            found.create_checkpoint()
        case "vacuum":
            found.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False, full=True)
        case "shorten_log":
            found.alter.set_table_properties({"delta.logRetentionDuration": "interval 1 seconds"})
        case "append_only":
            found.alter.set_table_properties({"delta.appendOnly": "true"})
        case _:
            raise ValueError(f"unknown action {action}")


def audit(lake: dict[str, Any]) -> list[str]:
    """Statistics that are too narrow would make a reader skip rows."""
    place, problems = Lake(**lake), []
    for home in place.logs():
        table = place.open(place.root + home)
        rows = query(table, "SELECT * FROM t")
        for name in rows.column_names:
            values = [
                value for value in rows[name].to_pylist() if isinstance(value, int) and not isinstance(value, bool)
            ]
            for value in {min(values), max(values)} if values else ():
                column = '"' + name.replace('"', '""') + '"'
                if len(query(table, f"SELECT 1 FROM t WHERE {column} = {value}")) != values.count(value):
                    problems.append(f"{home}: a filter misses rows in which {name} is {value}")
    return problems
