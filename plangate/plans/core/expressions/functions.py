"""The table of functions. Each states the types that it takes, and is called only with those."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import msgspec

from plangate.common import jsontext
from plangate.common.jsontext import Json
from plangate.common.limits import MIB, MOST_DIGITS
from plangate.common.wording import quoted
from plangate.plans.core.expressions.evaluation import (
    STEP,
    TOO_LARGE,
    Evaluation,
    ExpressionFailed,
    expect,
    representable,
)
from plangate.plans.core.expressions.operators import NUMBERS, add_numbers, index

_ANY = (type(None), bool, int, float, str, list, dict)
_TEXT, _LIST, _OBJECT, _INTEGER = (str,), (list,), (dict,), (int,)
_MOST_ARTIFACT_BYTES = 16 * MIB
_WHOLE = re.compile(rf"[+-]?[0-9]{{1,{MOST_DIGITS}}}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


@dataclass(frozen=True, slots=True)
class Function:
    apply: Callable[..., Json]
    takes: tuple[tuple[type, ...], ...]
    optional: int = 0
    gathers: bool = False
    """Whether several arguments stand for one list, as in `min(a, b)`."""


def text_of(run: Evaluation, value: Json) -> str:
    """A string as it is, and anything else as JSON. Keys are sorted, since storage need not keep their order."""
    if type(value) is str:
        return value
    data = jsontext.encode_sorted(run.bounded(value))
    run.spend(len(data) * (2 if data.isascii() else 5))
    return data.decode()


def _parsed(run: Evaluation, text: str, form: re.Pattern[str], what: str) -> str:
    run.spend_on_text(text, 4)
    if not form.fullmatch(digits := text.strip(" \t\r\n")):
        raise ExpressionFailed(f"{quoted(text)} is not {what}")
    return digits


def _int(run: Evaluation, value: Json) -> int:
    return int(_parsed(run, value, _WHOLE, "an integer") if type(value) is str else value)


def _float(run: Evaluation, value: Json) -> Json:
    return representable(
        float(_parsed(run, value, _DECIMAL, "a number") if type(value) is str else text_of(run, value))
    )


def _round(run: Evaluation, number: Json, digits: int | None = None) -> Json:
    if digits is not None and abs(digits) > 300:
        raise ExpressionFailed("round() takes at most 300 digits")
    run.spend(16 * STEP + (number.bit_length() if type(number) is int else 0))
    try:
        return representable(round(number, digits))
    except OverflowError:
        raise ExpressionFailed(TOO_LARGE) from None


def _comparable(run: Evaluation, values: list[Json], passes: int = 1) -> list[Json]:
    kinds = set(map(type, values))
    if kinds != {str} and not kinds <= {int, float}:
        raise ExpressionFailed("only numbers, or only strings, can be put in order")
    run.spend(passes * (STEP * len(values) + (sum(map(len, values)) // STEP if str in kinds else 0)))
    return values


def _extreme(choose: Callable[[list[Json]], Json], run: Evaluation, values: list[Json]) -> Json:
    if not values:
        raise ExpressionFailed(f"{choose.__name__}() needs at least one value")
    return choose(_comparable(run, values))


def _sorted(run: Evaluation, values: list[Json], key: str | None = None) -> list[Json]:
    ranks = values if key is None else [index(run, value, key) for value in values]
    _comparable(run, ranks, passes=len(values).bit_length() // 2 + 1)
    return [values[position] for position in sorted(range(len(values)), key=ranks.__getitem__)]


def _each(run: Evaluation, values: list[Json], user: str, *kinds: type) -> list[Json]:
    run.spend(STEP * len(values))
    return [expect(value, user, *kinds) for value in values]


def _sum(run: Evaluation, values: list[Json]) -> Json:
    """Adds from left to right: Python's own `sum` rounds differently from one version to the next."""
    return reduce(partial(add_numbers, run), _each(run, values, "sum()", *NUMBERS), 0)


def _on_text(apply: Callable[..., Json]) -> Callable[..., Json]:
    def paid(run: Evaluation, *texts: str) -> Json:
        for text in texts:
            run.spend_on_text(text)
        return apply(*texts)

    return paid


def _split(run: Evaluation, text: str, separator: str | None = None) -> list[str]:
    if separator == "":
        raise ExpressionFailed("split() needs a separator that is not empty")
    run.spend_on_text(text)
    piece = 4 * STEP
    pieces = text.split(separator, run.work_left // piece)
    run.spend(piece * len(pieces))
    return pieces


def _join(run: Evaluation, texts: list[Json], separator: str = "") -> str:
    run.spend_on_text(separator, len(texts))
    return concatenate(run, _each(run, texts, "join()", str), separator)


def concatenate(run: Evaluation, texts: list[str], separator: str = "") -> str:
    run.spend(sum(map(len, texts)) * (1 if separator.isascii() and all(map(str.isascii, texts)) else 4))
    return separator.join(texts)


def _replace(run: Evaluation, text: str, old: str, new: str) -> str:
    run.spend_on_text(text, 1 if new.isascii() else 4)
    run.spend_on_text(new, text.count(old))
    return text.replace(old, new)


def _keys(run: Evaluation, mapping: dict[str, Json]) -> list[Json]:
    return _sorted(run, list(mapping))


def _read_text(run: Evaluation, handle: Json) -> str:
    data = run.scope.read_artifact(handle, _MOST_ARTIFACT_BYTES)
    run.spend(len(data) + 4096 * STEP)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ExpressionFailed("the artifact is not UTF-8 text") from None


def _parse_json(run: Evaluation, text: str) -> Json:
    run.spend(len(text) + 4 * STEP * (text.count("[") + text.count("{")))
    try:
        value = jsontext.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ExpressionFailed(f"the text is not usable JSON: {error}") from None
    return run.bounded(value)


FUNCTIONS = {
    "len": Function(lambda run, value: len(value), ((list, str, dict),)),
    "sum": Function(_sum, (_LIST,)),
    "min": Function(partial(_extreme, min), (_LIST,), gathers=True),
    "max": Function(partial(_extreme, max), (_LIST,), gathers=True),
    "abs": Function(lambda run, number: add_numbers(run, 0, abs(number)), (NUMBERS,)),
    "round": Function(_round, (NUMBERS, _INTEGER), optional=1),
    "int": Function(_int, ((int, float, str),)),
    "float": Function(_float, ((int, float, str),)),
    "str": Function(text_of, (_ANY,)),
    "sorted": Function(_sorted, (_LIST, _TEXT), optional=1),
    "any": Function(lambda run, values: any(_each(run, values, "any()", bool)), (_LIST,)),
    "all": Function(lambda run, values: all(_each(run, values, "all()", bool)), (_LIST,)),
    "keys": Function(_keys, (_OBJECT,)),
    "values": Function(lambda run, mapping: [mapping[key] for key in _keys(run, mapping)], (_OBJECT,)),
    "lower": Function(_on_text(str.lower), (_TEXT,)),
    "upper": Function(_on_text(str.upper), (_TEXT,)),
    "strip": Function(_on_text(str.strip), (_TEXT,)),
    "startswith": Function(_on_text(str.startswith), (_TEXT, _TEXT)),
    "endswith": Function(_on_text(str.endswith), (_TEXT, _TEXT)),
    "split": Function(_split, (_TEXT, _TEXT), optional=1),
    "join": Function(_join, (_LIST, _TEXT), optional=1),
    "replace": Function(_replace, (_TEXT, _TEXT, _TEXT)),
    "parse_json": Function(_parse_json, (_TEXT,)),
    "read_text": Function(_read_text, (_OBJECT,)),
    "read_json": Function(lambda run, handle: _parse_json(run, _read_text(run, handle)), (_OBJECT,)),
}
