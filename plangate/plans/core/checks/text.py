"""Checks for hidden characters, with which an approver would read other text than a tool gets."""

import unicodedata
from collections.abc import Iterator

from plangate.common.hidden import first_hidden
from plangate.common.jsontext import Json, encode, place
from plangate.common.wording import quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.issues import Issue, advisory
from plangate.plans.core.nodes import FieldPath

_FIX = "Remove it, unless it is meant. The approver sees it as an escape, and tools get it unchanged."


def hidden_characters(plan: Analysis) -> Iterator[Issue]:
    """One issue for each node or edge, at its first hidden character."""
    document = plan.document
    if _is_plain(document):
        return
    for field, text in (("title", document.title), ("goal", document.goal)):
        if found := _search({field: text}):
            yield _issue("the plan", *found)
    for name, definition in document.nodes.items():
        if not _is_plain(definition) and (found := _search(definition)):
            yield _issue(quoted(name), *found, node=name)
    for edge in document.edges:
        if first_hidden(edge.handle + edge.id) and (found := _search({"handle": edge.handle, "id": edge.id})):
            yield _issue(f"the edge {quoted(edge.id)}", *found, edge=edge.id)


def _is_plain(value: object) -> bool:
    """A quick test that rules out most values. JSON writes a character either as it is, or with a backslash."""
    text = encode(value).decode()
    return "\\" not in text and not first_hidden(text)


def _search(value: Json) -> tuple[FieldPath, str] | None:
    if type(value) is str:
        return ((), character) if (character := first_hidden(value)) else None
    for key, part in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        if found := _search(key) or _search(part):
            return (key, *found[0]), found[1]
    return None


def _issue(owner: str, path: FieldPath, character: str, node: str | None = None, edge: str | None = None) -> Issue:
    name = f"U+{ord(character):04X} {unicodedata.name(character, 'control character').lower()}"
    message = f"In {owner}, {place(path)} holds a character that can't be seen: {name}."
    return advisory("hidden_characters", message, _FIX, node, edge).at(*path)
