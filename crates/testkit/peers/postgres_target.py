"""Reads and edits a PostgreSQL destination with psycopg."""

import json

from psycopg.errors import UndefinedTable
from psycopg.sql import SQL, Composable, Identifier

from cells import NOT_A_SOURCE_TABLE, RETIRED_COLUMN, Cell, Contents, TextRows, contents, raw
from postgres_reader import TABLES, Connection, connect, expected, known_types, server_text
from postgres_types import PgType, parser

EDITS = {
    "delete_row": "DELETE FROM {table} WHERE {first} = (SELECT min({first}) FROM {table})",
    "delete_rows": "DELETE FROM {table}",
    "update_value": "UPDATE {table} SET {second} = {changed} WHERE {first} = (SELECT min({first}) FROM {table})",
    "append_row": """CREATE TEMPORARY TABLE top AS SELECT * FROM {table} ORDER BY {first} DESC LIMIT 1;
        UPDATE top SET {first} = {first} + 1000; INSERT INTO {table} SELECT * FROM top""",
}

# A shadow or a mirror that no record names, or a record whose count is wrong.
FAULTS = """
    WITH named AS (
        SELECT record::json #>> ARRAY[role, 'name', 'name'] AS name, record::json #>> '{checkpoint,rows}' AS rows,
               record::json #>> ARRAY[role, 'name', 'schema'] AS schema,
               role = 'shadow' OR record::json ->> 'shadow' IS NULL AS is_counted
        FROM wakeline.tables, unnest(ARRAY['served', 'shadow']) AS role WHERE record::json ->> role IS NOT NULL)
    SELECT 'nothing needs ' || tablename FROM pg_tables
    WHERE schemaname = 'wakeline' AND tablename NOT IN ('tables', 'pipelines')
        AND tablename NOT IN (SELECT name FROM named)
    UNION ALL SELECT name || ' does not have ' || rows || ' rows' FROM named WHERE is_counted AND rows <> (xpath(
        '//n/text()', query_to_xml(format('SELECT count(*) AS n FROM %I.%I', schema, name), false, true, '')
    ))[1]::text"""


def source_view(connection: Connection, types: dict[int, PgType], table: Composable, condition: str) -> Contents:
    """The columns and rows that the source still has, with `_wl_raw` standing in for what did not fit."""
    cursor = connection.execute(SQL("SELECT * FROM {} WHERE ").format(table).as_bytes(connection) + condition.encode())
    stored, result = [column.name for column in cursor.description or []], cursor.pgresult
    parsers = {
        name: parser(types, result.ftype(index), result.fmod(index))
        for index, name in enumerate(stored)
        if result and not name.startswith("_wl_") and not RETIRED_COLUMN.fullmatch(name)
    }
    rows: list[list[Cell]] = []
    for row in (dict(zip(stored, texts, strict=True)) for texts in server_text(cursor)):
        unfit = json.loads(row["_wl_raw"] or "{}")
        if row.get("_wl_deleted") != "t":
            rows.append(
                [raw(unfit[name]) if name in unfit else expected(it, row[name]) for name, it in parsers.items()]
            )
    return contents(list(parsers), rows)


def read_tables(url: str, schema: str) -> dict[str, Contents]:
    with connect(url) as connection:
        types = known_types(connection)
        while True:
            names = [
                name for name, *_ in connection.execute(TABLES, [schema]) if not NOT_A_SOURCE_TABLE.fullmatch(name)
            ]
            try:
                return {name: source_view(connection, types, Identifier(schema, name), "true") for name in names}
            except UndefinedTable:
                # A running program has renamed a table since it was listed.
                continue


def select(url: str, schema: str, table: str, condition: str) -> Contents:
    with connect(url) as connection:
        return source_view(connection, known_types(connection), Identifier(schema, table), condition)


def meddle(url: str, schema: str, table: str, action: str) -> None:
    with connect(url) as connection:
        name = Identifier(schema, table)
        first, second, *_ = connection.execute(SQL("SELECT * FROM {} LIMIT 0").format(name)).description or []
        changed = SQL("'theirs'") if second.type_display == "text" else SQL("{} + 1").format(Identifier(second.name))
        columns = {"first": Identifier(first.name), "second": Identifier(second.name)}
        connection.execute(SQL(EDITS[action]).format(table=name, changed=changed, **columns))


def audit(url: str) -> TextRows:
    with connect(url) as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        return server_text(connection.execute(FAULTS.encode()))
