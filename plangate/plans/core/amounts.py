"""Describes one call by its tool's settings: `says` is the template of a sentence, and `amount` a sum in `unit`."""

import decimal
import re
from collections.abc import Container, Iterable
from decimal import Decimal
from functools import lru_cache, reduce

from inflection import singularize

from plangate.catalog.core.facts import MADE_BY_THE_TOOL, ToolFacts
from plangate.common.jsontext import Json, JsonObject, decode, encode
from plangate.common.subschemas import Subschemas
from plangate.common.wording import without_middle
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.expressions import ExpressionFailed, InvalidExpression
from plangate.plans.core.expressions.exact import ExactExpression, exactly

UNBOUNDED = Decimal("Infinity")
"""Stands for an amount that has no bound. It is above every threshold, and so is any sum with it."""
LOSSLESS = decimal.Context(prec=decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
"""For adding and multiplying amounts. Python's own context would round them to 28 digits."""

_SENTENCE_CHARACTERS = 600
_DECIMAL_TEXT = re.compile(r"[+-]?[0-9]{1,100}(\.[0-9]{1,100})?")
_PLURAL_WORD = re.compile(r".*[aeiou][a-z]*s")  # With no vowel it is an abbreviation, such as `ms`.
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}


def sentence_of(tool: ToolFacts, args: JsonObject, later: Container[str] = ()) -> str | None:
    """The call in its tool's words. None if it has none, or they can't be worked out from the known arguments.

    `later` names the arguments that are not known yet. The sentence holds an author's text, so show it as such.
    """
    if not tool.says:
        return None
    try:
        sentence: str = compiled_says(tool.says).evaluate(CallArguments(tool, args, later)).strip()
    except (InvalidExpression, ExpressionFailed):
        return None
    return without_middle(sentence, _SENTENCE_CHARACTERS)


def amount_of(tool: ToolFacts, args: JsonObject, later: Container[str] = ()) -> Decimal | None:
    """The call's amount, without its sign. None if its tool has none, and `UNBOUNDED` if it can't be worked out."""
    if not tool.amount:
        return None
    try:
        number = as_number(compiled_amount(tool.amount).evaluate(CallArguments(tool, args, later)))
    except (InvalidExpression, ExpressionFailed):
        return UNBOUNDED
    return UNBOUNDED if number is None else number.copy_abs()


def as_number(value: Json) -> Decimal | None:
    """An exact value as a number, if it is one. Text such as "19.99" counts, since many services take money so."""
    is_number = type(value) in (int, Decimal) or (type(value) is str and _DECIMAL_TEXT.fullmatch(value))
    return Decimal(value) if is_number else None


def add_up(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(LOSSLESS.add, amounts, Decimal(0))


def decimal_text(amount: Decimal) -> str | None:
    """An amount as JSON holds it: `1110.2`, with no exponent. None for `UNBOUNDED`."""
    return f"{amount.normalize(LOSSLESS):f}" if amount.is_finite() else None


def amount_words(amount: Decimal, unit: str) -> str:
    """Formats it as `$1,110.20`, `12.50 CHF` or `3 seats`. A part of a cent is shown, so none reads as too little."""
    if not amount.is_finite():
        return f"any amount of {unit}"
    amount = amount.normalize(LOSSLESS)
    places = len(f"{amount:f}".partition(".")[2])
    if places > 12:  # such as a third
        amount, places = amount.quantize(Decimal("1e-6"), decimal.ROUND_UP, LOSSLESS), 6
    if sign := _CURRENCY_SIGNS.get(unit):
        return f"{sign}{amount:,.{max(places, 2)}f}"
    if amount == 1 and _PLURAL_WORD.fullmatch(unit):
        return f"1 {singularize(unit)}"
    is_currency = re.fullmatch("[A-Z]{3}", unit)
    return f"{amount:,.{2 if is_currency and places == 1 else places}f} {unit}"


@lru_cache(maxsize=1024)
def compiled_amount(amount: str) -> ExactExpression:
    return ExactExpression(amount)


@lru_cache(maxsize=1024)
def compiled_says(says: str) -> ExactExpression:
    quotes = "'''" if '"""' in says else '"""'
    if quotes in says:
        raise InvalidExpression("it holds both kinds of triple quotes", "Use only one kind.")
    # The space keeps a quote or a backslash at its end from running into the closing quotes.
    return ExactExpression(f"rf{quotes}{says} {quotes}")


def arguments_schema(tool: ToolFacts) -> Subschemas:
    return _schema(encode(tool.args_schema))


@lru_cache(maxsize=1024)
def _schema(json: bytes) -> Subschemas:
    return Subschemas.root(decode(json)).any()


class CallArguments:
    """A call's arguments as an expression reads them: with the tool's defaults, and with decimals for floats."""

    def __init__(self, tool: ToolFacts, args: JsonObject, later: Container[str]) -> None:
        self._tool, self._args, self._later = tool, args, later
        self._read: JsonObject = {}

    def value(self, name: str) -> Json:
        if name in self._later or (ALL_ARGUMENTS in self._later and name not in self._args):
            raise ExpressionFailed(f"`{name}` is not known yet")
        if name not in self._read:
            self._read[name] = exactly(self._with_defaults(name))
        return self._read[name]

    def _with_defaults(self, name: str) -> Json:
        if name in self._args and not isinstance(self._args[name], dict | list):
            return self._args[name]
        schema = arguments_schema(self._tool).at(name)
        if name in self._args:
            return _filled(self._args[name], schema)
        if defaults := schema.any().values_of("default"):
            return _filled(defaults[0], schema)
        if schema.any().values_of(MADE_BY_THE_TOOL):
            raise ExpressionFailed(f"the tool makes up `{name}`")
        raise KeyError(name)

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        raise ExpressionFailed("a sentence or an amount can't read a file")


def _filled(value: Json, schema: Subschemas, levels: int = 8) -> Json:
    """The value with the schema's default for each key that it leaves out. `levels` ends defaults inside defaults."""
    if not (schema.parts and levels and isinstance(value, dict | list)):
        return value
    here = schema.of(value)
    if isinstance(value, list):
        return [_filled(part, here.at(index), levels) for index, part in enumerate(value)]
    filled = {key: _filled(part, here.at(key), levels) for key, part in value.items()}
    for name in here.names:
        if name not in value and (defaults := here.at(name).any().values_of("default")):
            filled[name] = _filled(defaults[0], here.at(name), levels - 1)
    return filled
