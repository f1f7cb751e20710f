"""A cache of content whose entries differ in size. It takes a lock, so no core may import it."""

from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from threading import Lock
from typing import ParamSpec, TypeVar

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

from plangate.common.caches import holds_content

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")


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


def text_weight(characters: int, most: int) -> int:
    """What a text counts for. Small ones count for more than their length, which bounds the number of entries too."""
    return min(max(characters, 64 * 1024), most)
