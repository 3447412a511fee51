"""Reads and edits a SQL Server destination with python-tds."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

import pytds

from cells import NOT_A_SOURCE_TABLE, RETIRED_COLUMN, Cell, Contents, contents, raw
from mssql_reader import catalog, connect, quoted
from mssql_types import Reading

T = TypeVar("T")

# A running program has changed a definition since the catalog was read.
OVERTAKEN = (207, 208, 1205, 3961)
LOCK_TIMEOUT = 1222
LOWEST = "WHERE {first} = (SELECT MIN({first}) FROM {table})"
EDITS = {
    "delete_row": "DELETE FROM {table} " + LOWEST,
    "delete_rows": "DELETE FROM {table}",
    "update_value": "UPDATE {table} SET {second} = {changed} " + LOWEST,
    "append_row": "INSERT INTO {table} SELECT TOP (1) {first} + 1000, {rest} FROM {table} ORDER BY {first} DESC",
}


def in_snapshot(login: dict[str, Any], work: Callable[[Any], T]) -> T:
    for attempts_left in reversed(range(20)):
        try:
            with connect(**login) as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION")
                return work(cursor)
        except pytds.DatabaseError as error:
            if error.number not in OVERTAKEN or not attempts_left:
                raise
    raise AssertionError


def source_view(cursor: Any, table: str, stored: dict[str, Reading], condition: str) -> Contents:
    """The columns and rows that the source still has, with `_wl_raw` standing in for what did not fit."""
    columns = {
        name: it for name, it in stored.items() if not (name.startswith("_wl_") or RETIRED_COLUMN.fullmatch(name))
    }
    expressions = ", ".join(expression for column in columns.values() for expression in column.expressions)
    is_live = "_wl_deleted = 0" if "_wl_deleted" in stored else "1 = 1"
    cursor.execute(f"SELECT _wl_raw, {expressions} FROM {table} WHERE {is_live} AND ({condition})")

    def cells(row: tuple[Any, ...]) -> list[Cell]:
        unfit, results = json.loads(row[0] or "{}"), iter(row[1:])
        held = {name: it.expected(list(islice(results, len(it.expressions))), False) for name, it in columns.items()}
        return [raw(unfit[name]) if name in unfit else value for name, value in held.items()]

    return contents(list(columns), map(cells, cursor.fetchall()))


def read_tables(schema: str, **login: Any) -> dict[str, Contents]:
    def read(cursor: Any) -> dict[str, Contents]:
        return {
            name: source_view(cursor, f"{quoted(schema)}.{quoted(name)}", columns, "1 = 1")
            for name, columns in catalog(cursor, schema).items()
            if not NOT_A_SOURCE_TABLE.fullmatch(name)
        }

    return in_snapshot(login, read)


def select(schema: str, table: str, condition: str, **login: Any) -> Contents:
    name = f"{quoted(schema)}.{quoted(table)}"
    return in_snapshot(login, lambda cursor: source_view(cursor, name, catalog(cursor, schema)[table], condition))


def meddle(schema: str, table: str, action: str, **login: Any) -> None:
    name = f"{quoted(schema)}.{quoted(table)}"
    with connect(**login) as cursor:
        first, *rest = map(quoted, catalog(cursor, schema)[table])
        cursor.execute(f"SELECT TOP (1) {rest[0]} FROM {name} ORDER BY {first}")
        changed = "N'theirs'" if isinstance(cursor.fetchone()[0], str) else f"{rest[0]} + 1"
        cursor.execute(
            EDITS[action].format(table=name, first=first, second=rest[0], changed=changed, rest=", ".join(rest))
        )


def is_committed(login: dict[str, Any], table: str) -> bool:
    with connect(**login) as cursor:
        cursor.execute("SET LOCK_TIMEOUT 0")
        try:
            cursor.execute(f"SELECT TOP (0) 1 FROM {table}")
        except pytds.DatabaseError as error:
            if error.number == LOCK_TIMEOUT:
                return False
            raise
    return True


def audit(**login: Any) -> list[str]:
    """A shadow or a mirror that no record names, or a record whose count is wrong."""

    def faults(cursor: Any) -> list[str]:
        cursor.execute("SELECT record FROM wakeline.tables")
        records = [json.loads(record) for (record,) in cursor.fetchall()]
        named = {it[role]["name"]["name"] for it in records for role in ("served", "shadow") if it[role]}
        unnamed = catalog(cursor, "wakeline").keys() - named - {"tables", "pipelines"}
        found = [f"nothing needs {name}" for name in unnamed if is_committed(login, f"wakeline.{quoted(name)}")]
        for record in records:
            table, rows = (record["shadow"] or record["served"])["name"], record["checkpoint"]["rows"]
            cursor.execute(f"SELECT COUNT(*) FROM {quoted(table['schema'])}.{quoted(table['name'])}")
            if cursor.fetchone()[0] != rows:
                found.append(f"{table['name']} does not have {rows} rows")
        return found

    return in_snapshot(login, faults)
