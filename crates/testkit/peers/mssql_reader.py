"""Drives SQL Server, or its stand-in, with an independent client, and reports what a correct lake would hold."""

import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytds

from cells import Cell, Contents, TextRows, contents
from mssql_types import MONEY_SCALE, Reading, as_text, reading

DEADLOCK_VICTIM = 1205

# An alias lands as its base type, but the CLR types all share system type 240. Uncommitted DDL would hold up a scan.
COLUMNS = """
    SELECT t.name, c.name, y.name, c.scale
    FROM sys.tables t WITH (NOLOCK)
    JOIN sys.schemas s ON s.schema_id = t.schema_id
    JOIN sys.columns c WITH (NOLOCK) ON c.object_id = t.object_id
    JOIN sys.types y ON y.user_type_id = CASE WHEN c.system_type_id = 240 THEN c.user_type_id ELSE c.system_type_id END
    WHERE s.name = N'{}' AND t.is_ms_shipped = 0 AND c.is_computed = 0
    ORDER BY t.name, c.column_id"""


@contextmanager
def connect(host: str, port: int, user: str, password: str, database: str) -> Iterator[Any]:
    """Yields a cursor."""
    with (
        pytds.connect(
            host, database, user, password, port=port, autocommit=True, login_timeout=30, disable_connect_retry=True
        ) as connection,
        connection.cursor() as cursor,
    ):
        yield cursor


def quoted(name: str) -> str:
    return f"[{name.replace(']', ']]')}]"


def batches(script: str) -> list[str]:
    return [batch for batch in re.split(r"(?im)^[ \t]*GO[ \t\r]*$", script) if batch.strip()]


def run_batch(cursor: Any, batch: str) -> TextRows | None:
    """Drains every result, and returns the last that had columns."""
    cursor.execute(batch)
    last, seen = None, None
    while True:
        # After a bare row count, the cursor still shows the description of the result before it.
        if cursor.description and cursor.description is not seen:
            seen = cursor.description
            scales = [MONEY_SCALE if column[5] is None else column[5] for column in seen]
            last = [
                [None if value is None else as_text(value, scale) for value, scale in zip(row, scales, strict=True)]
                for row in cursor.fetchall()
            ]
        if not cursor.nextset():
            return last


def run_script(host: str, port: int, user: str, password: str, database: str, script: str) -> TextRows:
    with connect(host, port, user, password, database) as cursor:
        results = [run_batch(cursor, batch) for batch in batches(script)]
    return next((rows for rows in reversed(results) if rows is not None), [])


def run_workload(host: str, port: int, user: str, password: str, database: str, scripts: list[str]) -> None:
    """A deadlock's victim loses the rest of its batch and goes on with the next."""

    def run(script: str) -> None:
        with connect(host, port, user, password, database) as cursor:
            for batch in batches(script):
                try:
                    run_batch(cursor, batch)
                except pytds.DatabaseError as error:
                    if error.number != DEADLOCK_VICTIM:
                        raise

    with ThreadPoolExecutor(max(len(scripts), 1)) as pool:
        list(pool.map(run, scripts))


def catalog(cursor: Any, schema: str) -> dict[str, dict[str, Reading]]:
    cursor.execute(COLUMNS.format(schema.replace("'", "''")))
    tables: dict[str, dict[str, Reading]] = {}
    for table, column, kind, scale in cursor.fetchall():
        tables.setdefault(table, {})[column] = reading(quoted(column), kind, scale)
    return tables


def read_table(cursor: Any, table: str, columns: dict[str, Reading], text_columns: list[str]) -> Contents:
    def expected(row: tuple[Any, ...]) -> list[Cell]:
        results = iter(row)
        return [
            column.expected(list(islice(results, len(column.expressions))), name in text_columns)
            for name, column in columns.items()
        ]

    expressions = ", ".join(expression for column in columns.values() for expression in column.expressions)
    cursor.execute(f"SELECT {expressions} FROM {table}")
    return contents(list(columns), map(expected, cursor.fetchall()))


def read_tables(
    host: str,
    port: int,
    user: str,
    password: str,
    database: str,
    schema: str,
    text_columns: dict[str, list[str]] | None = None,
) -> dict[str, Contents]:
    """`text_columns` names, by table, the columns that land as text."""
    with connect(host, port, user, password, database) as cursor:
        return {
            table: read_table(cursor, f"{quoted(schema)}.{quoted(table)}", columns, (text_columns or {}).get(table, []))
            for table, columns in catalog(cursor, schema).items()
        }


def check_syntax(statements: list[str]) -> list[str]:
    """What Microsoft's parser for SQL Server 2016 says about each statement that it rejects."""
    distinct = list(dict.fromkeys(batch for statement in statements for batch in batches(statement)))
    if not distinct:
        return []
    with TemporaryDirectory() as directory:
        for index, statement in enumerate(distinct):
            Path(directory, f"{index}.sql").write_text(statement, "utf-8", "replace")
        command = [str(Path(sys.executable).with_name("maxdop")), "--parser-version", "2016", "--check", directory]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False)
    # The exit status cannot tell a syntax error from a statement that is merely unformatted.
    verdicts = re.findall(r"(?m)^maxdop: .*?/(\d+)\.sql:? (.*)$", result.stderr)
    if result.returncode != 0 and not verdicts:
        raise RuntimeError(f"maxdop failed: {result.stdout}{result.stderr}")
    return [
        f"{verdict.partition('unchanged. ')[2] or verdict} in: {distinct[int(index)]}"
        for index, verdict in sorted(verdicts, key=lambda found: int(found[0]))
        if "could not be parsed" in verdict
    ]
