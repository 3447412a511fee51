"""Reads an Iceberg lake with PyIceberg or DuckDB."""

import json

import duckdb
import pyarrow as pa
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.typedef import IcebergBaseModel

import duck
import lake_catalog
from cells import NOT_A_SOURCE_TABLE, RETIRED_COLUMN, Cell, Contents, TextRows, cell, contents, raw
from lake_catalog import Lake, current_version


def engine() -> duckdb.DuckDBPyConnection:
    return duck.reader("avro", "httpfs", "iceberg")


def scan_sql(lake: Lake, table: Table, snapshot_id: int | None = None) -> str:
    if not isinstance(lake, str):
        if "s3.endpoint" not in lake:
            # DuckDB reads `abfss` through an API that Azurite lacks.
            engine().register("scanned", table.scan(snapshot_id=snapshot_id).to_arrow())
            return "SELECT * FROM scanned"
        duck.use_s3(engine(), lake)
    version = "" if snapshot_id is None else f", snapshot_from_id = {snapshot_id}"
    return f"SELECT * FROM iceberg_scan({duck.literal(table.metadata_location)}{version})"


def read_with_pyiceberg(lake: Lake, namespace: str, name: str, condition: str = "true") -> pa.Table:
    with lake_catalog.connect(lake) as catalog:
        return catalog.load_table((namespace, name)).scan(condition).to_arrow()


def read_with_duckdb(lake: Lake, namespace: str, name: str, condition: str = "true") -> pa.Table:
    table = current_version(lake, namespace, name)
    # DuckDB renames columns that differ only by case.
    names = [field.name for field in table.schema().fields]
    return engine().execute(f"{scan_sql(lake, table)} WHERE {condition}").to_arrow_table().rename_columns(names)


READERS = {"pyiceberg": read_with_pyiceberg, "duckdb": read_with_duckdb}


def source_view(data: pa.Table) -> Contents:
    """The columns and rows that the source still has, with `_wl_raw` standing in for what did not fit."""
    spell = str.upper if all(name == name.upper() for name in data.column_names) else str
    stored = [name for name in data.column_names if not name.startswith(spell("_wl_"))]
    names = [name for name in stored if not RETIRED_COLUMN.fullmatch(name)]
    rows: list[list[Cell]] = []
    for row in data.to_pylist():
        if row.get(spell("_wl_deleted")):
            continue
        unfit = {}
        if (text := row.get(spell("_wl_raw"))) is not None:
            unfit = {spell(name): value for name, value in json.loads(text).items()}
            if not unfit or not set(unfit) <= set(stored):
                raise ValueError(f"_wl_raw must be NULL or name columns of the table: {text}")
        rows.append([raw(unfit[name]) if name in unfit else cell(row[name]) for name in names])
    return contents(names, rows)


def read_tables(lake: Lake, namespace: str, reader: str) -> dict[str, Contents]:
    """Leaves out a table that the lake does not have yet, and those that mirror no source table."""
    read = READERS[reader]
    while True:
        listed = lake_catalog.metadata_locations(lake)
        names = [name for space, name in listed if space == namespace and not NOT_A_SOURCE_TABLE.fullmatch(name)]
        try:
            return {name: source_view(read(lake, namespace, name)) for name in names}
        except (LookupError, NoSuchTableError):
            # A running program may have renamed a table since it was listed.
            if lake_catalog.metadata_locations(lake) == listed:
                raise


def select(lake: Lake, namespace: str, table: str, reader: str, condition: str) -> Contents:
    return source_view(READERS[reader](lake, namespace, table, condition))


def metadata(lake: Lake, namespace: str, table: str) -> object:
    # Its own method refuses format version 3.
    return json.loads(IcebergBaseModel.model_dump_json(current_version(lake, namespace, table).metadata))


def text_rows(scan: str, sql: str) -> TextRows:
    engine().execute(f"CREATE OR REPLACE TEMP VIEW t AS {scan}")
    result = engine().sql(sql)
    as_text = ", ".join(f"#{position + 1}::VARCHAR" for position in range(len(result.columns)))
    return [list(row) for row in result.project(as_text).fetchall()]


def query(lake: Lake, namespace: str, table: str, sql: str) -> TextRows:
    """Runs `sql` in DuckDB, with the table as `t`."""
    return text_rows(scan_sql(lake, current_version(lake, namespace, table)), sql)


def versions(lake: Lake, namespace: str, table: str, select: str) -> list[TextRows]:
    """The rows of `SELECT <select> FROM t` at each snapshot that was ever current, oldest first."""
    latest = current_version(lake, namespace, table)
    found: list[TextRows] = []
    for entry in latest.history():
        snapshot = latest.snapshot_by_id(entry.snapshot_id)
        if not snapshot or not snapshot.summary or snapshot.summary["wakeline.idle"] == "true":
            continue
        rows = text_rows(scan_sql(lake, latest, entry.snapshot_id), f"SELECT {select} FROM t")
        # A compaction is no new version, unless it has changed the rows.
        if snapshot.summary.operation != Operation.REPLACE or found[-1:] != [rows]:
            found.append(rows)
    return found
