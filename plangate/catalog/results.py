"""Turns whatever a tool returned into JSON. It never fails, since the call has already happened.

Arrays and tables are recognized by their methods, so none of their libraries is imported.
"""

import dataclasses
import math
import numbers
from collections import UserString
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from plangate.common.jsontext import Json, JsonObject, encodable, encode
from plangate.common.limits import MOST_DIGITS
from plangate.toolkit import Artifact

# Arrow's tables, arrays and scalars; polars' tables and series; the arrays of numpy, torch and `array`.
_CONVERTERS = ("to_pylist", "as_py", "to_dicts", "to_list", "tolist")
_PANDAS_NULLS = ("NAType", "NaTType")
_MOST_DEPTH = 128
_STRING_KEYS = {str}
_INTEGER_LIMIT = 10**MOST_DIGITS


class _TooDeep(Exception):
    pass


def _is_plain(parts: Iterable[Any], levels: int) -> bool:
    for part in parts:
        kind = type(part)
        if kind is str or part is None or kind is bool:
            continue
        if kind is dict:
            is_plain = levels and set(map(type, part)) <= _STRING_KEYS and _is_plain(part.values(), levels - 1)
        elif kind is list:
            is_plain = levels and _is_plain(part, levels - 1)
        else:
            is_plain = abs(part) < _INTEGER_LIMIT if kind is int else kind is float and math.isfinite(part)
        if not is_plain:
            return False
    return True


def message_of(error: BaseException) -> str:
    try:
        return "".join(str(error))  # a plain string, also where `__str__` gives a subclass
    except Exception:
        return ""


class ResultEncoder:
    def __init__(self, keep: Callable[[Artifact], JsonObject]) -> None:
        """`keep` stores an artifact, and gives its handle."""
        self._keep = keep

    def encode(self, result: object) -> bytes:
        # Most results are plain JSON already, and need no copy.
        if _is_plain([result], _MOST_DEPTH):
            with suppress(UnicodeEncodeError):
                return encode(result)
        return encode(self.json(result))

    def json(self, value: object) -> Json:
        try:
            return self._convert(value, 0)
        except _TooDeep:
            return {"$unstored": f"The result contains itself, or is nested more than {_MOST_DEPTH} deep."}

    def _convert(self, value: Any, depth: int) -> Json:
        kind = type(value)
        if kind is str:
            return encodable(value)
        if kind is int:
            return value if abs(value) < _INTEGER_LIMIT else format(Decimal(value), "f")
        if value is None or kind is bool:
            return value
        if kind is float:
            return value if math.isfinite(value) else str(Decimal(value))
        if depth == _MOST_DEPTH:
            raise _TooDeep
        try:
            if kind is dict:
                pairs = [[self._key(key), self._convert(part, depth + 1)] for key, part in value.items()]
                # Keys such as 1 and "1" have one text, and an object would keep only the last.
                return fields if len(fields := dict(pairs)) == len(pairs) else pairs
            if kind is list:
                return [self._convert(part, depth + 1) for part in value]
            return self._convert(self._simplified(value), depth + 1)
        except _TooDeep:
            raise
        except Exception as error:
            return {"$unstored": f"{kind.__name__}: {encodable(message_of(error))}"}

    def _key(self, key: object) -> str:
        converted = self._convert(key, 0)
        return converted if isinstance(converted, str) else encode(converted).decode()

    def _simplified(self, value: Any) -> object:
        if isinstance(value, bytes | bytearray | memoryview):
            value = Artifact.from_bytes(bytes(value))
        return self._keep(value) if isinstance(value, Artifact) else simplified(value)


def simplified(value: Any) -> object:
    """The value one step nearer to JSON. Its parts, or the result itself, may need further steps."""
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return _dumped(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, str | UserString):
        return "".join(map(str, value))
    if isinstance(value, PurePath | ZoneInfo):
        return str(value)
    if kind.__name__ in _PANDAS_NULLS:
        return None
    if hasattr(kind, "__array_interface__") and hasattr(kind, "dtype"):
        return _of_numpy(value)
    if hasattr(kind, "iloc"):
        return _of_pandas(value)
    if converter := next((name for name in _CONVERTERS if hasattr(kind, name)), None):
        return getattr(value, converter)()
    if hasattr(kind, "__index__"):
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Rational):
        return float(value)
    if hasattr(kind, "__array__"):
        return value.__array__()
    if isinstance(value, Mapping) or (hasattr(kind, "keys") and hasattr(kind, "__getitem__")):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Iterator) or (isinstance(value, Iterable) and isinstance(value, Sized)):
        return list(value)
    if hasattr(kind, "to_dict"):  # the objects of SDKs, such as Stripe's
        return value.to_dict()
    return to_jsonable_python(value, fallback=repr)


def _dumped(model: BaseModel) -> object:
    try:
        return model.model_dump()
    except TypeError:  # a set of models would become a set of dicts
        return model.model_dump(mode="json")


def _of_numpy(array: Any) -> object:
    if names := array.dtype.names:
        return list(array) if array.ndim else {name: array[name] for name in names}
    if array.dtype.kind in "mM" and array.dtype.str.endswith("ns]"):
        # Python has no type for nanoseconds, so `tolist` would give a bare count of them.
        return array.astype(f"{array.dtype.kind}8[us]")
    return (array.astype(float) if array.dtype.kind == "f" else array).tolist()


def _of_pandas(data: Any) -> object:
    """A table as a list of rows, or a series. Labels are kept unless they only number the rows."""
    index = data.index
    is_labeled = any(name is not None for name in index.names) or (len(index) and index.dtype.kind not in "iu")
    if data.ndim == 1:
        cells = _cells(data)
        if not is_labeled:
            return cells
        return dict(zip(index, cells, strict=True)) if index.is_unique else list(zip(index, cells, strict=True))
    if is_labeled and not any(name in data.columns for name in index.names):
        data = data.reset_index(allow_duplicates=True)
    rows = zip(*(_cells(column) for _, column in data.items()), strict=True)
    return (
        [dict(zip(data.columns, row, strict=True)) for row in rows] if data.columns.is_unique else [data.columns, *rows]
    )


def _cells(series: Any) -> list[object]:
    return [None if is_missing else cell for cell, is_missing in zip(series.tolist(), series.isna(), strict=True)]
