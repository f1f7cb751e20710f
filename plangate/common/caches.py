"""The caches of this process that hold plans' content. An erasure empties them all."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

Cached = TypeVar("Cached", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = [re.purge]  # `re` keeps the patterns that plans match against


def on_erasure(clear: Callable[[], None]) -> Callable[[], None]:
    """Registers a function that empties a cache. It may be called on any thread."""
    _clearers.append(clear)
    return clear


def holds_content(function: Cached) -> Cached:
    """Registers the cache of a function that is decorated with `cached` or `lru_cache`."""
    on_erasure(function.cache_clear)  # type: ignore[attr-defined]
    return function


def clear_content_caches() -> None:
    for clear in _clearers:
        clear()
