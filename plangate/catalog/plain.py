"""What a Python object stands for in JSON. Arrays and tables are known by their methods, so no library is imported."""

import dataclasses
import numbers
from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, Sized
from enum import Enum
from pathlib import PurePath
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

# Arrow's tables, arrays and scalars; polars' tables and series; the arrays of numpy, torch and `array`.
_CONVERTERS = ("to_pylist", "as_py", "to_dicts", "to_list", "tolist")
_MISSING = ("NAType", "NaTType")


def plainer(value: Any) -> object:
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
    if kind.__name__ in _MISSING:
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
    """Labels are kept, unless they only number the rows. What pandas counts as missing is null."""
    index = data.index
    is_labelled = any(name is not None for name in index.names) or (len(index) and index.dtype.kind not in "iu")
    if data.ndim == 1:
        cells = _cells(data)
        if not is_labelled:
            return cells
        return dict(zip(index, cells, strict=True)) if index.is_unique else list(zip(index, cells, strict=True))
    if is_labelled and not any(name in data.columns for name in index.names):
        data = data.reset_index(allow_duplicates=True)
    rows = zip(*(_cells(column) for _, column in data.items()), strict=True)
    return (
        [dict(zip(data.columns, row, strict=True)) for row in rows] if data.columns.is_unique else [data.columns, *rows]
    )


def _cells(series: Any) -> list[object]:
    return [None if is_missing else cell for cell, is_missing in zip(series.tolist(), series.isna(), strict=True)]
