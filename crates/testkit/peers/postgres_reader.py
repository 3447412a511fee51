"""Reads PostgreSQL and reports what a correct lake would hold."""

from typing import Any, TypeAlias

import psycopg
from psycopg.sql import SQL, Identifier

from cells import Cell, Contents, TextRows, cell, contents, raw
from postgres_types import Parser, PgType, UnfitError, parser

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

# A database's own display settings must not change what we expect.
SETTINGS = """
    SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET IntervalStyle = iso_8601; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET row_security = off"""

# Testing the output function leaves out int2vector and oidvector, which only look like arrays.
TYPES = """
    SELECT oid, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END, typbasetype, typtypmod,
           CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END, typdelim::text
    FROM pg_type"""

TABLES = """
    SELECT relname, c.oid, relkind = 'p', relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = %s AND relkind IN ('r', 'p') ORDER BY relname"""

COLUMNS = """
    SELECT attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND (attgenerated = '' OR attgenerated = 's' AND %s)
    ORDER BY attnum"""


def connect(url: str) -> Connection:
    connection = psycopg.connect(url, autocommit=True, client_encoding="UTF8", connect_timeout=30)
    connection.execute(SETTINGS)
    return connection


def server_text(cursor: psycopg.Cursor[Any]) -> TextRows:
    """The result as the types' output functions wrote it; a cast to text would trim char(n) and extend inet."""
    result = cursor.pgresult
    if result is None:
        return []
    rows = ([result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples))
    return [[None if value is None else value.decode() for value in row] for row in rows]


def expected(parse: Parser, text: str | None) -> Cell:
    if text is None:
        return None
    try:
        return cell(parse(text))
    except UnfitError:
        return raw(text)


def known_types(connection: Connection) -> dict[int, PgType]:
    return {oid: PgType(*rest) for oid, *rest in connection.execute(TYPES)}


def read_tables(url: str, schema: str, text_columns: dict[str, list[str]] | None = None) -> dict[str, Contents]:
    """`text_columns` names, by table, the key columns that an unfit value has turned into text."""
    with connect(url) as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        with_stored = connection.info.server_version >= 180000
        types, found = known_types(connection), {}
        for table, oid, partitioned, is_partition in connection.execute(TABLES, [schema]).fetchall():
            if is_partition:
                continue
            as_text = (text_columns or {}).get(table, [])
            parsers: dict[str, Parser] = {
                name: str if name in as_text else parser(types, type_oid, modifier)
                for name, type_oid, modifier in connection.execute(COLUMNS, [oid, with_stored])
            }
            select = SQL("SELECT {} FROM {} {}").format(
                SQL(", ").join(map(Identifier, parsers)), SQL("" if partitioned else "ONLY"), Identifier(schema, table)
            )
            rows = server_text(connection.execute(select))
            found[table] = contents(list(parsers), (list(map(expected, parsers.values(), row)) for row in rows))
    return found
