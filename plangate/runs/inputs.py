"""Keeps secrets out of a run's input."""

from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode
from plangate.common.wording import quoted


def refuse_secrets(given: JsonObject) -> None:
    """An input is stored as it is, and masking it would hand tools another value than the one that was approved."""
    if not given or not (search := SecretSearch(catalog().mask)):
        return
    problems = {
        field: f"it holds the secret {found[0].name}"
        for field, value in given.items()
        if (found := search.find(encode(value)))
    }
    if problems:
        message = " ".join(f"Input {quoted(field)}: {problem}." for field, problem in problems.items())
        fix = "An input stays in the history for good. Have the tool read the secret from its environment."
        raise Refusal("invalid_input", message, fix, fields=problems)
