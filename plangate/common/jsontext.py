"""JSON as Plangate holds it: UTF-8, integers that keep every digit, and no NaN or lone surrogate."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec

from plangate.common.errors import Refusal
from plangate.common.limits import INTEGER_BOUND, MOST_DIGITS, NESTING, Limit
from plangate.common.wording import quoted

Json: TypeAlias = Any
"""None, a bool, an int, a finite float, a str, or a list or str-keyed dict of these."""

JsonObject: TypeAlias = dict[str, Json]

Path: TypeAlias = Sequence[str | int]
"""The keys and indexes that lead to a place in a value."""

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode
encode_sorted = msgspec.json.Encoder(order="sorted").encode

CONTAINERS = Limit("containers", 1_000_000, "lists and objects", "Let a tool fetch large data while the plan runs.")
"""In one JSON text. Two bytes of text make a hundred of memory, so the limit on bytes is not enough."""

_OPENING = re.compile(r"\s*[\[{]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """The text with each lone surrogate spelled out as an escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def same(left: Json, right: Json) -> bool:
    """Whether two values are written alike. Unlike `==`, this tells `true` from `1`."""
    return encode_sorted(left) == encode_sorted(right)


@dataclass(frozen=True, slots=True)
class _Unreadable:
    """A placeholder for a value that `read` found invalid, so that `ensure_json` can report it with its path."""

    problem: str


def read(text: bytes | str) -> object:
    """Parses untrusted JSON, or raises ValueError. Pass the result to `ensure_json` before using it."""
    text = text if isinstance(text, str) else text.decode(json.detect_encoding(text), "surrogatepass")
    enforce_containers(text)
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_integer)
    except RecursionError:
        raise NESTING.refusal("The JSON") from None


def enforce_containers(text: str) -> None:
    """Refuses a JSON text with too many lists and objects, without building any."""
    if _OPENING.match(text) and text.count("[") + text.count("{") > CONTAINERS.most:
        structure = _STRING.sub("", text)
        CONTAINERS.enforce(structure.count("[") + structure.count("{"), "The JSON")


def _object(pairs: list[tuple[str, object]]) -> object:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
    return _Unreadable(f"the key {quoted(key)} is written twice")


def _integer(digits: str) -> int:
    return int(digits) if len(digits) <= MOST_DIGITS + 1 else INTEGER_BOUND


def place(path: Path) -> str:
    """A path as people write it: `nodes.refund.args.lines[0]`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return quoted("".join(steps).removeprefix("."))


def malformed(code: str, path: Path, problem: str, fix: str) -> Refusal:
    """A refusal that names a place, in words and under `path`."""
    where = f"At {place(path)}" if path else "At the top level"
    return Refusal(code, f"{where}: {problem}.", fix, path=list(path))


def ensure_json(value: object, code: str, at: Path = (), depth: int = 0) -> None:
    """Refuses with `code` what JSON can't hold, and with `too_large` what nests too deeply.

    `at` is where the value is in its request, and `depth` counts the levels that will lie around it once stored.
    """
    if found := _problem(value, NESTING.most - depth):
        problem, *outward = found
        path = [*at, *reversed(outward)]
        if problem is None:
            refusal = NESTING.refusal(f"The value at {place(path)}")
            refusal.details["path"] = path
            raise refusal
        raise malformed(code, path, problem, "Write plain JSON: each key once, finite numbers, and valid Unicode text.")


def _problem(value: object, levels: int) -> list[Any] | None:
    """The first problem (None for nesting), followed by the steps from its place outward."""
    if isinstance(value, str):
        return ["the text holds a lone surrogate"] if not value.isascii() and SURROGATE.search(value) else None
    if isinstance(value, dict | list):
        return _problem_inside(value, levels - 1) if levels > 0 else [None]
    if isinstance(value, int):
        return None if abs(value) < INTEGER_BOUND else [f"the integer has more than {MOST_DIGITS:,} digits"]
    if isinstance(value, float):
        return None if math.isfinite(value) else [f"{value} is not a finite number"]
    if isinstance(value, _Unreadable):
        return [value.problem]
    return None if value is None else [f"JSON can't hold a value of the type {type(value).__name__}"]


def _problem_inside(container: dict[Any, Any] | list[Any], levels: int) -> list[Any] | None:
    if isinstance(container, dict):
        for key in container:
            if not isinstance(key, str) or (not key.isascii() and SURROGATE.search(key)):
                return [f"the key {quoted(str(key))} is not valid text"]
    for step, item in container.items() if isinstance(container, dict) else enumerate(container):
        if found := _problem(item, levels):
            return [*found, step]
    return None
