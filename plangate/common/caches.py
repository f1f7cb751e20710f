"""The caches of this process that hold plans' content. An erasure empties them all."""

import re
from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from threading import Lock
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

Cached = TypeVar("Cached", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")

_clearers: list[Callable[[], None]] = [re.purge]  # `re` keeps the patterns that plans match against


def on_erasure(clear: Callable[[], None]) -> Callable[[], None]:
    """Registers a function that empties a cache. It may be called on any thread."""
    _clearers.append(clear)
    return clear


def holds_content(function: Cached) -> Cached:
    """Registers the cache of a function that is decorated with `cached` or `lru_cache`."""
    on_erasure(function.cache_clear)  # type: ignore[attr-defined]
    return function


def cached_by_weight(
    capacity: int, key: Callable[..., Hashable] = hashkey
) -> Callable[[Callable[Parameters, tuple[Value, int]]], Callable[Parameters, Value]]:
    """Caches content, up to a total weight. The function returns a value and its weight, and callers get the value."""

    def decorate(function: Callable[Parameters, tuple[Value, int]]) -> Callable[Parameters, Value]:
        entry = holds_content(cached(LRUCache(capacity, itemgetter(1)), key, Lock())(function))

        @wraps(function)
        def value(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
            return entry(*args, **kwargs)[0]

        return value

    return decorate


def clear_content_caches() -> None:
    for clear in _clearers:
        clear()
