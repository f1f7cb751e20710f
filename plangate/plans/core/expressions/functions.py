"""The functions that expressions can call. Each states the types that it takes, and is called only with those."""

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
    TOO_LARGE,
    UNIT,
    Evaluation,
    ExpressionFailed,
    check_number,
    expect,
)
from plangate.plans.core.expressions.operators import NUMBERS, add_numbers, index

_ANY = (type(None), bool, *NUMBERS, str, list, dict)
_TEXT, _LIST, _OBJECT, _INTEGER = (str,), (list,), (dict,), (int,)
_MAX_ARTIFACT_BYTES = 16 * MIB
_encode_sorted = msgspec.json.Encoder(order="sorted", decimal_format="number").encode
_WHOLE = re.compile(rf"[+-]?[0-9]{{1,{MOST_DIGITS}}}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


@dataclass(frozen=True, slots=True)
class Function:
    """`takes` has the allowed types of each argument, of which the last `optional` may be left out."""

    apply: Callable[..., Json]
    takes: tuple[tuple[type, ...], ...]
    optional: int = 0
    is_variadic: bool = False
    """Whether several arguments stand for one list, as in `min(a, b)`."""


def text_of(evaluation: Evaluation, value: Json) -> str:
    """A string as it is, and anything else as JSON. Keys are sorted, since storage need not keep their order."""
    if type(value) is str:
        return value
    data = _encode_sorted(evaluation.check_size(value))
    evaluation.spend(len(data) * (2 if data.isascii() else 5))
    return data.decode()


def _number_text(evaluation: Evaluation, text: str, form: re.Pattern[str], what: str) -> str:
    evaluation.spend_on_text(text, 4)
    if not form.fullmatch(digits := text.strip(" \t\r\n")):
        raise ExpressionFailed(f"{quoted(text)} is not {what}")
    return digits


def _int(evaluation: Evaluation, value: Json) -> int:
    return int(_number_text(evaluation, value, _WHOLE, "an integer") if type(value) is str else value)


def _float(evaluation: Evaluation, value: Json) -> Json:
    text = _number_text(evaluation, value, _DECIMAL, "a number") if type(value) is str else text_of(evaluation, value)
    return check_number(float(text))


def _round(evaluation: Evaluation, number: Json, digits: int | None = None) -> Json:
    if digits is not None and abs(digits) > 300:
        raise ExpressionFailed("round() takes at most 300 digits")
    evaluation.spend(16 * UNIT + (number.bit_length() if type(number) is int else 0))
    try:
        return check_number(round(number, digits))
    except OverflowError:
        raise ExpressionFailed(TOO_LARGE) from None


def _comparable(evaluation: Evaluation, values: list[Json], passes: int = 1) -> list[Json]:
    kinds = set(map(type, values))
    if kinds != {str} and not kinds.issubset(NUMBERS):
        raise ExpressionFailed("only numbers, or only strings, can be put in order")
    evaluation.spend(passes * (UNIT * len(values) + (sum(map(len, values)) // UNIT if str in kinds else 0)))
    return values


def _min_or_max(choose: Callable[[list[Json]], Json], evaluation: Evaluation, values: list[Json]) -> Json:
    if not values:
        raise ExpressionFailed(f"{choose.__name__}() needs at least one value")
    return choose(_comparable(evaluation, values))


def _sorted(evaluation: Evaluation, values: list[Json], key: str | None = None) -> list[Json]:
    ranks = values if key is None else [index(evaluation, value, key) for value in values]
    _comparable(evaluation, ranks, passes=len(values).bit_length() // 2 + 1)
    return [values[position] for position in sorted(range(len(values)), key=ranks.__getitem__)]


def _expect_each(evaluation: Evaluation, values: list[Json], needed_by: str, *kinds: type) -> list[Json]:
    evaluation.spend(UNIT * len(values))
    return [expect(value, needed_by, *kinds) for value in values]


def _sum(evaluation: Evaluation, values: list[Json]) -> Json:
    """Adds from left to right: Python's own `sum` rounds differently from one version to the next."""
    return reduce(partial(add_numbers, evaluation), _expect_each(evaluation, values, "sum()", *NUMBERS), 0)


def _text_function(apply: Callable[..., Json]) -> Callable[..., Json]:
    def with_cost(evaluation: Evaluation, *texts: str) -> Json:
        for text in texts:
            evaluation.spend_on_text(text)
        return apply(*texts)

    return with_cost


def _split(evaluation: Evaluation, text: str, separator: str | None = None) -> list[str]:
    if separator == "":
        raise ExpressionFailed("split() needs a separator that is not empty")
    evaluation.spend_on_text(text)
    piece = 4 * UNIT
    pieces = text.split(separator, evaluation.work_left // piece)
    evaluation.spend(piece * len(pieces))
    return pieces


def _join(evaluation: Evaluation, texts: list[Json], separator: str = "") -> str:
    evaluation.spend_on_text(separator, len(texts))
    return concatenate(evaluation, _expect_each(evaluation, texts, "join()", str), separator)


def concatenate(evaluation: Evaluation, texts: list[str], separator: str = "") -> str:
    evaluation.spend(sum(map(len, texts)) * (1 if separator.isascii() and all(map(str.isascii, texts)) else 4))
    return separator.join(texts)


def _replace(evaluation: Evaluation, text: str, old: str, new: str) -> str:
    evaluation.spend_on_text(text, 1 if new.isascii() else 4)
    evaluation.spend_on_text(new, text.count(old))
    return text.replace(old, new)


def _keys(evaluation: Evaluation, mapping: dict[str, Json]) -> list[Json]:
    return _sorted(evaluation, list(mapping))


def _read_text(evaluation: Evaluation, handle: Json) -> str:
    data = evaluation.scope.read_artifact(handle, _MAX_ARTIFACT_BYTES)
    evaluation.spend(len(data) + 4096 * UNIT)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ExpressionFailed("the artifact is not UTF-8 text") from None


def _parse_json(evaluation: Evaluation, text: str) -> Json:
    evaluation.spend(len(text) + 4 * UNIT * (text.count("[") + text.count("{")))
    try:
        value = jsontext.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ExpressionFailed(f"the text is not usable JSON: {error}") from None
    return evaluation.check_size(value)


FUNCTIONS = {
    "len": Function(lambda evaluation, value: len(value), ((list, str, dict),)),
    "sum": Function(_sum, (_LIST,)),
    "min": Function(partial(_min_or_max, min), (_LIST,), is_variadic=True),
    "max": Function(partial(_min_or_max, max), (_LIST,), is_variadic=True),
    "abs": Function(lambda evaluation, number: add_numbers(evaluation, 0, abs(number)), (NUMBERS,)),
    "round": Function(_round, (NUMBERS, _INTEGER), optional=1),
    "int": Function(_int, ((*NUMBERS, str),)),
    "float": Function(_float, ((*NUMBERS, str),)),
    "str": Function(text_of, (_ANY,)),
    "sorted": Function(_sorted, (_LIST, _TEXT), optional=1),
    "any": Function(lambda evaluation, values: any(_expect_each(evaluation, values, "any()", bool)), (_LIST,)),
    "all": Function(lambda evaluation, values: all(_expect_each(evaluation, values, "all()", bool)), (_LIST,)),
    "keys": Function(_keys, (_OBJECT,)),
    "values": Function(lambda evaluation, mapping: [mapping[key] for key in _keys(evaluation, mapping)], (_OBJECT,)),
    "lower": Function(_text_function(str.lower), (_TEXT,)),
    "upper": Function(_text_function(str.upper), (_TEXT,)),
    "strip": Function(_text_function(str.strip), (_TEXT,)),
    "startswith": Function(_text_function(str.startswith), (_TEXT, _TEXT)),
    "endswith": Function(_text_function(str.endswith), (_TEXT, _TEXT)),
    "split": Function(_split, (_TEXT, _TEXT), optional=1),
    "join": Function(_join, (_LIST, _TEXT), optional=1),
    "replace": Function(_replace, (_TEXT, _TEXT, _TEXT)),
    "parse_json": Function(_parse_json, (_TEXT,)),
    "read_text": Function(_read_text, (_OBJECT,)),
    "read_json": Function(lambda evaluation, file: _parse_json(evaluation, _read_text(evaluation, file)), (_OBJECT,)),
}
