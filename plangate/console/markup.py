"""Users' text as HTML. Hidden characters show as marked escapes, and right-to-left text can't move its neighbors."""

import re
from contextlib import suppress
from html import escape

import msgspec
from django.utils.safestring import SafeString

from plangate.common.hidden import first_hidden, reveal, segments
from plangate.common.jsontext import Json, encode
from plangate.common.wording import counted
from plangate.review.core.diff import Span, compare_words
from plangate.review.core.prose.phrases import Code, Phrase, as_json

_RIGHT_TO_LEFT = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_RIGHT_TO_LEFT_WORDS = re.compile(f"{_RIGHT_TO_LEFT}+(?:[ 0-9.,:!?-]+{_RIGHT_TO_LEFT}+)*")
_ONE_LINE = 72
_UNFOLDED_CHARACTERS = 1_500
_CHARACTERS_ON_A_LINE = 75
_UNCOUNTED_ITEMS = 5
_EXCERPT = 20_000
_CONTEXT = 30
"""Characters that are kept on each side of a difference."""
_MARKED_UP_TO = 100_000
"""Past this many characters, escapes go unmarked: their tags could make a page thirty times the size of its text."""


def _revealed(text: str) -> str:
    if len(text) > _MARKED_UP_TO or not first_hidden(text):
        return escape(reveal(text))
    return "".join(
        f'<mark class="escape">{part.text}</mark>' if part.hidden else escape(part.text) for part in segments(text)
    )


def _code_html(code: str) -> str:
    """Escapes code and isolates its right-to-left words, so that the items of `["א", 1, "ב"]` keep their order."""
    html = _revealed(code)
    return html if html.isascii() or len(code) > _MARKED_UP_TO else _RIGHT_TO_LEFT_WORDS.sub(r"<bdi>\g<0></bdi>", html)


def _is_long(text: str, most: int = _UNFOLDED_CHARACTERS) -> bool:
    return len(text) > most or text.count("\n") >= most // _CHARACTERS_ON_A_LINE


def _collapsed(text: str, whole: str) -> SafeString:
    start = _code_html(" ".join(text[:_ONE_LINE].split("\n")))
    hidden = ", some of them hidden" if first_hidden(text) else ""
    summary = f'<code class="value">{start}…</code> Show all {len(text):,} characters{hidden}'
    return SafeString(f'<details class="fold"><summary>{summary}</summary>{whole}</details>')


def text(words: object) -> SafeString:
    """Inline text, for a heading, a cell or a sentence."""
    return SafeString(f"<bdi>{_revealed(str(words))}</bdi>")


def passage(words: str, most: int = _UNFOLDED_CHARACTERS) -> SafeString:
    """A block of text of any length. One of over `most` characters, or as many lines as those fill, is collapsed."""
    whole = f'<div class="text" dir="auto">{_revealed(words)}</div>'
    return _collapsed(words, whole) if _is_long(words, most) else SafeString(whole)


def code(source: str) -> SafeString:
    if not _is_long(source) and "\n" not in source:
        return SafeString(f'<code class="value">{_code_html(source)}</code>')
    # A browser drops a line feed that comes right after <pre>, so the text's own first one needs this one before it.
    whole = f'<pre class="value">\n{_code_html(source)}</pre>'
    return _collapsed(source, whole) if _is_long(source) else SafeString(whole)


def value(json: Json) -> SafeString:
    """Any JSON, with every digit. Text of several lines, such as a letter, reads as those lines."""
    if isinstance(json, str) and "\n" in json.strip():
        return code(json)
    line = as_json(json)
    return code(line if len(line) <= _ONE_LINE else as_json(json, indent=2))


def plain(json: Json) -> SafeString:
    """A value for someone who reads no JSON. Text has no quotes, unless it could then pass for something else."""
    if isinstance(json, list) and len(json) > _UNCOUNTED_ITEMS:
        return SafeString(f"<b>{len(json):,} items</b> {code(as_json(json))}")
    if not isinstance(json, str) or _needs_quotes(json):
        return value(json)
    return passage(json) if "\n" in json or _is_long(json) else SafeString(f'<span class="text">{text(json)}</span>')


def brief(json: Json) -> SafeString:
    """A value on part of a line. It may be cut short, so it is never for an argument."""
    if isinstance(json, list | dict) and len(encode(json)) > _ONE_LINE:
        return SafeString(counted(len(json), "item" if isinstance(json, list) else "field"))
    if isinstance(json, str) and (len(json) > _ONE_LINE or "\n" in json):
        return text(" ".join(json[:_ONE_LINE].split()) + "…" * (len(json) > _ONE_LINE))
    return plain(json)


def excerpt(json: Json) -> SafeString:
    """A part of a result: the start of a text, and the size of a long list."""
    if isinstance(json, str):
        return plain(json if len(json) <= _EXCERPT else f"{json[:_EXCERPT]}…")
    return plain(json) if len(encode(json)) <= _UNFOLDED_CHARACTERS // 5 else brief(json)


def _needs_quotes(words: str) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        msgspec.json.decode(words)
        return True
    return not words or ("\n" not in words and words != words.strip())


def difference(after: Json, before: Json) -> SafeString:
    """What a value was and what it is now. Of two long texts, only the words that differ and those around them."""
    old, new = (each.get("$expr") if isinstance(each, dict) else each for each in (before, after))
    if type(before) is type(after) and (spans := _spans_if_alike(old, new)):
        return _marked(spans)
    arrow = '<span class="muted" role="img" aria-label="becomes">→</span>'
    return SafeString(f'<div class="row"><del>{plain(before)}</del> {arrow} <ins>{plain(after)}</ins></div>')


def variant(json: Json, usual: Json) -> SafeString:
    """A value beside a usual one that the reader has seen. Of a text like it, only the words that are its own."""
    if spans := _spans_if_alike(usual, json):
        # A word that only took another's place, such as a name, needs no strike-through.
        return _marked(
            [Span("", new) if old != new and 0 < len(old) <= 2 * len(new) else Span(old, new) for old, new in spans]
        )
    return plain(json)


def _spans_if_alike(old: Json, new: Json) -> list[Span]:
    if not (isinstance(old, str) and isinstance(new, str) and len(old) + len(new) > _ONE_LINE):
        return []
    spans = compare_words(old, new)
    shared = sum(len(span.after) for span in spans if span.before == span.after)
    return spans if shared * 2 > min(len(old), len(new)) else []


def _marked(spans: list[Span]) -> SafeString:
    parts = []
    for place, (old, new) in enumerate(spans):
        if old != new:
            parts += [f"<{tag}>{_revealed(words)}</{tag}>" for tag, words in (("del", old), ("ins", new)) if words]
        elif len(new) <= 2 * _CONTEXT + 5:
            parts.append(_revealed(new).replace("\n", " "))
        else:
            start = new[:_CONTEXT].rsplit(" ", 1)[0] if place else ""
            end = new[-_CONTEXT:].split(" ", 1)[-1] if place < len(spans) - 1 else ""
            parts.append(f'{_revealed(start)}<span class="muted"> … </span>{_revealed(end)}'.replace("\n", " "))
    return SafeString(f'<div class="text" dir="auto">{"".join(parts)}</div>')


def phrase(parts: Phrase) -> SafeString:
    return SafeString("".join(code(part) if isinstance(part, Code) else escape(part) for part in parts))


def sentence(message: str) -> SafeString:
    """A refusal's or an issue's message, in which backticks stand around names."""
    parts = re.split(r"`([^`]+)`", message)
    shown = (f"<code>{_code_html(part)}</code>" if n % 2 else _revealed(part) for n, part in enumerate(parts))
    return SafeString("".join(shown))
