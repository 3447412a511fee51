"""DuckDB with extensions from the installed Python packages, so that it never downloads one."""

from functools import cache
from importlib.resources import files

import duckdb


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    # Tests reuse paths, and a version hint changes in place.
    connection.execute("SET GLOBAL enable_external_file_cache = false; SET GLOBAL TimeZone = 'UTC'")
    for name in extensions:
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD {literal(str(folder / f'{name}.duckdb_extension'))}")
    return connection


@cache
def reader(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Kept for the life of the process. It has one thread, since many tests run at once, each with its own."""
    connection = connect(*extensions)
    connection.execute("SET threads = 1")
    return connection


def use_s3(connection: duckdb.DuckDBPyConnection, properties: dict[str, str]) -> None:
    """`properties` are PyIceberg's."""
    keys = [properties[f"s3.{key}"] for key in ("endpoint", "region", "access-key-id", "secret-access-key")]
    connection.execute(
        "CREATE OR REPLACE SECRET (TYPE s3, USE_SSL false, URL_STYLE 'path', ENDPOINT ?, REGION ?, KEY_ID ?, SECRET ?)",
        [keys[0].removeprefix("http://"), *keys[1:]],
    )
