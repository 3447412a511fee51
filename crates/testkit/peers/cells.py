"""The form in which both sides report values, so that a correct replica gives exactly equal JSON."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TypeAlias, TypedDict

Cell: TypeAlias = "str | list[Cell] | None"
TextRows: TypeAlias = list[list[str | None]]

# What a destination holds besides its source's columns and tables.
RETIRED_COLUMN = re.compile(r".+__deleted(_\d+)?", re.DOTALL | re.IGNORECASE)
NOT_A_SOURCE_TABLE = re.compile(r".+__(journal|history|state|deleted(_\d+)?)", re.DOTALL | re.IGNORECASE)


class Contents(TypedDict):
    columns: list[str]
    rows: list[list[Cell]]


def contents(columns: list[str], rows: Iterable[list[Cell]]) -> Contents:
    return {"columns": columns, "rows": sorted(rows, key=json.dumps)}


def raw(text: str) -> Cell:
    """A value that no lake type holds, as the server prints it."""
    return f"raw:{text}"


def cell(value: object) -> Cell:
    match value:
        case None:
            return None
        case str():
            return f"text:{value}"
        case bool():
            return "bool:true" if value else "bool:false"
        case int():
            return f"int:{value}"
        case float():
            return f"float:{value!r}"
        case Decimal():
            return f"decimal:{value:f}"
        case bytes():
            return f"bytes:{value.hex()}"
        case datetime(tzinfo=None):
            return f"timestamp:{value.isoformat()}"
        case datetime():
            return f"timestamptz:{value.astimezone(UTC).isoformat()}"
        case date():
            return f"date:{value.isoformat()}"
        case time():
            return f"time:{value.isoformat()}"
        case list():
            return [cell(element) for element in value]
    raise TypeError(f"no source type lands as {type(value).__name__}")
