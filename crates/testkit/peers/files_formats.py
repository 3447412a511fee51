"""Reads one file of a feed with someone else's reader."""

import base64
import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet

import duck

Row: TypeAlias = dict[str, Any]

PARSERS: dict[str, Callable[[Any], object]] = {
    "boolean": {"true": True, "false": False, True: True, False: False}.__getitem__,
    "int32": int,
    "int64": int,
    "float32": lambda value: struct.unpack("f", struct.pack("f", float(value)))[0],
    "float64": float,
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamp_tz": datetime.fromisoformat,
    "binary": lambda text: base64.b64decode(text, validate=True),
    "text": lambda text: text,
}


def engine() -> duckdb.DuckDBPyConnection:
    return duck.reader("avro")


def refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, parse_constant=refuse)


def from_text(value: Any, kind: Any) -> object:
    """`kind` is a column's type as a checkpoint spells it."""
    match value, kind:
        case None, _:
            return None
        case _, {"list": element}:
            return [from_text(it, element) for it in (parse_json(value) if isinstance(value, str) else value)]
        case str(), {"decimal": _}:
            return Decimal(value)
    return PARSERS[kind](value)


def avro_name(name: str) -> str:
    escaped = re.sub(r"\W", lambda found: f"_x{ord(found[0]):X}", name, flags=re.ASCII)
    return f"_{escaped}" if escaped[0].isdigit() else escaped


@dataclass
class Style:
    format: str
    delimiter: str = ","
    null: str = ""

    def stored_name(self, name: str) -> str:
        return avro_name(name) if self.format == "avro" else name

    def value(self, value: Any, kind: Any) -> object:
        """Only what the manual says is text may be."""
        element = kind.get("list") if isinstance(kind, dict) else kind
        texts = {"orc": ("timestamp", "timestamp_tz"), "avro": ("timestamp",)}.get(self.format, ())
        is_text = self.format in ("csv", "json") or element in texts
        return from_text(value, kind) if is_text else value

    def read(self, reader: str, path: Path) -> tuple[list[str] | None, list[Row]]:
        """With its columns, if the format has a header."""
        match self.format, reader:
            case "json", "python":
                with pa.input_stream(path) as stream:
                    return None, [parse_json(line) for line in stream.read().splitlines()]
            case "avro", "fastavro":
                with path.open("rb") as file:
                    records: Any = fastavro.reader(file)
                    return [field["name"] for field in records.writer_schema["fields"]], list(records)
            case "parquet", "pyarrow":
                table = pyarrow.parquet.ParquetFile(path).read()
            case "orc", "pyarrow":
                table = pyarrow.orc.ORCFile(path).read()
            case "csv", "pyarrow":
                table = self.csv_with_pyarrow(path)
            case "csv", "duckdb":
                options = "header = true, all_varchar = true, allow_quoted_nulls = false, quote = '\"', escape = '\"'"
                sql = f"FROM read_csv(?, delim = ?, nullstr = ?, {options})"
                table = engine().execute(sql, [str(path), self.delimiter, self.null]).to_arrow_table()
            case "parquet" | "avro", "duckdb":
                table = engine().execute(f"FROM read_{self.format}(?)", [str(path)]).to_arrow_table()
            case _:
                raise ValueError(f"{reader} does not read {self.format}")
        return table.column_names, table.to_pylist()

    def csv_with_pyarrow(self, path: Path) -> pa.Table:
        parsing = pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        conversion = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(pyarrow.csv.read_csv(path, parse_options=parsing).column_names, pa.string()),
            null_values=[self.null],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        return pyarrow.csv.read_csv(path, parse_options=parsing, convert_options=conversion)
