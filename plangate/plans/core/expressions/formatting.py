"""The format after the colon in an f-string."""

import ast
import re

from plangate.common.jsontext import Json
from plangate.plans.core.expressions.evaluation import STEP, Evaluation, ExpressionFailed, expect, kind_of
from plangate.plans.core.expressions.functions import text_of
from plangate.plans.core.expressions.syntax import InvalidExpression

# Without `n`, which reads the machine's locale, and `c`, which can make a lone surrogate.
_FORMAT = re.compile(r"([^\ud800-\udfff]?[<>=^])?[-+ ]?#?0?[0-9]{0,3}[,_]?(\.[0-9]{1,3})?[bdeEfFgGosxX%]?")


def format_of(field: ast.FormattedValue) -> str:
    if field.conversion != -1:
        raise InvalidExpression("f-strings have no `!r`, `!s`, `!a` or `=`", "Write `{value}` or `{value:.2f}`.")
    parts = field.format_spec.values if isinstance(field.format_spec, ast.JoinedStr) else []
    written = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    if len(written) < len(parts) or not _FORMAT.fullmatch("".join(written)):
        raise InvalidExpression(
            "an f-string's format is not supported",
            "Use a fixed one such as `.2f`, `,` or `>8`, with widths below 1,000.",
        )
    return "".join(written)


def formatted(run: Evaluation, value: Json, form: str) -> str:
    if not form:
        return text_of(run, value)
    try:
        text = format(expect(value, f"the format `{form}`", int, float, str), form)
    except (ValueError, OverflowError):
        raise ExpressionFailed(f"the format `{form}` does not fit {kind_of(value)}") from None
    run.spend(4 * STEP + 4 * len(text))
    return text
