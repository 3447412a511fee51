"""Type families, precedence, and how values compare."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from ..contract import COLLATIONS, DEFAULT_COLLATION, SqlError, SqlType

Unary = Callable[[Any], Any]

INTEGERS = {
    "bit": (0, 1),
    "tinyint": (0, 255),
    "smallint": (-(2**15), 2**15 - 1),
    "int": (-(2**31), 2**31 - 1),
    "bigint": (-(2**63), 2**63 - 1),
}
DECIMALS = {"decimal", "numeric"}
MONEY = {"money", "smallmoney"}
FLOATS = {"real", "float"}
EXACT = {*INTEGERS, *DECIMALS, *MONEY}
NUMBERS = EXACT | FLOATS
NARROW = {"char", "varchar", "text"}
WIDE = {"nchar", "nvarchar", "ntext"}
STRINGS = NARROW | WIDE
BINARIES = {"binary", "varbinary", "image", "timestamp"}
SCALED_TIMES = {"time", "datetime2", "datetimeoffset"}
TIMES = {"date", "smalldatetime", "datetime", *SCALED_TIMES}
OLD_LOBS = {"text", "ntext", "image"}
SPATIAL = {"geometry", "geography"}
CLR = {"hierarchyid", *SPATIAL}
SIZED = {"char", "varchar", "nchar", "nvarchar", "binary", "varbinary"}
INCOMPARABLE = {"xml", *OLD_LOBS, *SPATIAL}

# Lowest precedence first: system_type_id, and the storage size where it is fixed.
SYSTEM_TYPES = {
    "binary": (173, 0),
    "varbinary": (165, 0),
    "char": (175, 0),
    "varchar": (167, 0),
    "nchar": (239, 0),
    "nvarchar": (231, 0),
    "uniqueidentifier": (36, 16),
    "timestamp": (189, 8),
    "image": (34, 16),
    "text": (35, 16),
    "ntext": (99, 16),
    "bit": (104, 1),
    "tinyint": (48, 1),
    "smallint": (52, 2),
    "int": (56, 4),
    "bigint": (127, 8),
    "smallmoney": (122, 4),
    "money": (60, 8),
    "decimal": (106, 0),
    "numeric": (108, 0),
    "real": (59, 4),
    "float": (62, 8),
    "time": (41, 0),
    "date": (40, 3),
    "smalldatetime": (58, 4),
    "datetime": (61, 8),
    "datetime2": (42, 0),
    "datetimeoffset": (43, 0),
    "xml": (241, -1),
    "sql_variant": (98, 8016),
    "hierarchyid": (240, 892),
    "geometry": (240, -1),
    "geography": (240, -1),
}
_PRECEDENCE = {name: rank for rank, name in enumerate(SYSTEM_TYPES)}
_DIGITS = {
    "bit": (1, 0),
    "tinyint": (3, 0),
    "smallint": (5, 0),
    "int": (10, 0),
    "bigint": (19, 0),
    "money": (19, 4),
    "smallmoney": (10, 4),
    "real": (24, 0),
    "float": (53, 0),
    "date": (10, 0),
    "smalldatetime": (16, 0),
    "datetime": (23, 3),
}

INT, BIGINT, FLOAT = SqlType("int"), SqlType("bigint"), SqlType("float")
DATETIME, DATETIME2 = SqlType("datetime"), SqlType("datetime2", scale=7)
SYSNAME, LONG_TEXT = SqlType("nvarchar", 128), SqlType("nvarchar", -1)
LSN, VARIANT = SqlType("binary", 10), SqlType("sql_variant")


def declared_type(name: str, sizes: tuple[int, ...], default_length: int) -> SqlType:
    name = {"integer": "int", "dec": "decimal", "rowversion": "timestamp"}.get(name, name)
    if name == "sysname":
        return SYSNAME
    if name not in SYSTEM_TYPES:
        raise SqlError(2715, f"Cannot find data type {name}.")
    if name in SIZED:
        sized = SqlType(name, sizes[0] if sizes else default_length)
        if sized.length > longest(name) or sized.length == 0 or (sized.length < 0 and "var" not in name):
            raise SqlError(131, f"The size ({sized.length}) given to the type '{name}' is not allowed.", 15)
        return sized
    if name in DECIMALS:
        precision, scale = (*sizes, 0)[:2] if sizes else (18, 0)
        if not scale <= precision <= 38:
            raise SqlError(2750, f"Specified precision {precision} or scale {scale} is invalid.")
        return SqlType(name, precision=precision, scale=scale)
    if name in SCALED_TIMES:
        return SqlType(name, scale=sizes[0] if sizes else 7)
    if name == "float" and sizes:
        return SqlType("real" if sizes[0] <= 24 else "float")
    if sizes:
        raise SqlError(2716, f"Cannot specify a column width on data type {name}.")
    return SqlType(name, 8 if name == "timestamp" else 0)


def longest(name: str) -> int:
    return 4000 if name in WIDE else 8000


def collation_named(name: str) -> str:
    for known in COLLATIONS:
        if known.lower() == name.lower():
            return known
    raise SqlError(448, f"Invalid collation '{name}'.")


@cache
def collated(kind: SqlType, collation: str | None) -> SqlType:
    """Gives a string type the collation, unless it has one."""
    return replace(kind, collation=collation) if kind.name in STRINGS and not kind.collation else kind


def codec(kind: SqlType) -> str:
    return COLLATIONS[kind.collation or DEFAULT_COLLATION].codec if kind.name in NARROW else "utf-16-le"


def encode(kind: SqlType, text: str) -> bytes:
    return text.encode(codec(kind), "replace" if kind.name in NARROW else "surrogatepass")


def decode(kind: SqlType, data: bytes) -> str:
    if kind.name in NARROW:
        return data.decode(codec(kind), "ignore")
    return (data + bytes(len(data) % 2)).decode("utf-16-le", "surrogatepass")


def units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def digits(kind: SqlType) -> tuple[int, int]:
    """Precision and scale as the catalog shows them."""
    if kind.name in SCALED_TIMES:
        whole = {"time": 8, "datetime2": 19, "datetimeoffset": 26}[kind.name]
        return whole + (kind.scale + 1 if kind.scale else 0), kind.scale
    return _DIGITS.get(kind.name, (kind.precision, kind.scale))


def max_length(kind: SqlType) -> int:
    if kind.name in SIZED:
        return kind.length * 2 if kind.name in WIDE and kind.length > 0 else kind.length
    if kind.name in DECIMALS:
        return 5 + 4 * sum(kind.precision > limit for limit in (9, 19, 28))
    if kind.name in SCALED_TIMES:
        return {"time": 3, "datetime2": 6, "datetimeoffset": 8}[kind.name] + (kind.scale > 2) + (kind.scale > 4)
    return SYSTEM_TYPES[kind.name][1]


def stored_size(kind: SqlType, value: Any) -> int:
    if kind.name == "sql_variant":
        return stored_size(value.type, value.value)
    if isinstance(value, str):
        return len(encode(kind, value))
    return len(value) if isinstance(value, bytes) else max_length(kind)


def user_type_id(name: str) -> int:
    return {"hierarchyid": 128, "geometry": 129, "geography": 130}.get(name, SYSTEM_TYPES[name][0])


TYPE_NAMES = {user_type_id(name): name for name in SYSTEM_TYPES} | {256: "sysname"}


@cache
def common_type(left: SqlType, right: SqlType) -> SqlType:
    low, high = sorted((left, right), key=lambda kind: _PRECEDENCE[kind.name])
    if high.name in DECIMALS and low.name in EXACT:
        scale = max(digits(low)[1], high.scale)
        whole = max(precision - places for precision, places in (digits(low), digits(high)))
        return SqlType(high.name, precision=min(38, whole + scale), scale=min(scale, 38 - whole))
    if high.name in SIZED:
        length = -1 if -1 in (low.length, high.length) else min(max(low.length, high.length), longest(high.name))
        name = high.name
        if "var" in low.name and "var" not in name:
            name = name.replace("char", "varchar")
        return replace(high, name=name, length=length)
    if high.name in SCALED_TIMES:
        return replace(high, scale=max(high.scale, digits(low)[1]))
    return high


def same(value: Any) -> Any:
    return value


@cache
def _string_key(collation: str) -> Unary:
    if "_BIN" in collation:
        return lambda text: text.rstrip(" ")
    ignores_case, ignores_accents = COLLATIONS[collation].ignores_case, "_AI" in collation

    def key(text: str) -> str:
        # Letters decide first, then accents, then case.
        text = text.rstrip(" ")
        result = lower = text.lower()
        if not text.isascii():
            result = "".join(c for c in unicodedata.normalize("NFD", lower) if not unicodedata.combining(c))
            if result != lower and not ignores_accents:
                result += "\1" + lower
        return result if ignores_case else result + "\0" + text.swapcase()

    return key


def _variant_key(variant: Any) -> tuple[str, Any]:
    name = variant.type.name
    return "exact" if name in EXACT else "string" if name in STRINGS else name, sort_key(variant.type)(variant.value)


def sort_key(kind: SqlType) -> Unary:
    """Maps values that are not NULL to ones that Python compares and hashes as the server would."""
    if kind.name in INCOMPARABLE:
        raise SqlError(306, f"The {kind.name} data type cannot be compared or sorted, except when using IS NULL.")
    if kind.name in STRINGS:
        return _string_key(kind.collation or DEFAULT_COLLATION)
    if kind.name in BINARIES:
        return lambda data: data.rstrip(b"\0")
    if kind.name == "uniqueidentifier":
        return lambda guid: (wire := guid.bytes_le)[10:] + wire[8:10] + wire[6:8] + wire[4:6] + wire[:4]
    if kind.name == "datetimeoffset":
        return lambda moment: moment.utc
    return _variant_key if kind.name == "sql_variant" else same


def nulls_first_key(kind: SqlType) -> Unary:
    key = sort_key(kind)
    return lambda value: () if value is None else (key(value),)
