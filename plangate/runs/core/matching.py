"""Decides whether two calls are the same, by their *callee* (the tool or model) and their arguments.

A run uses this to find each of its calls among those that the approver was shown, or that copies of its plan made.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from plangate.common.jsontext import Json, encode_sorted
from plangate.common.subschemas import may_hold_whole_floats
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.nodes import Reason
from plangate.runs.core.handles import Handle, replace_handles
from plangate.runs.core.program import Step

Entry = TypeVar("Entry")

_decode_as_ints = msgspec.json.Decoder(float_hook=lambda text: int(n) if (n := float(text)).is_integer() else n).decode


def signature(callee: str, args: Json) -> str:
    """A key that is equal for two calls with the same callee and arguments. `500.0` and `500` count as the same."""
    json = encode_sorted(args)
    if may_hold_whole_floats(json):
        json = encode_sorted(_decode_as_ints(json))
    return f"{callee} {hashlib.sha256(json).hexdigest()}"


def without_file_locations(args: Json, is_real: Callable[[Handle], bool] = bool) -> Json:
    """The arguments with each stored file's location blanked, so that two copies of one file compare as equal.

    A `Handle` is the JSON that refers to a stored file. A plan can forge one, so only those that `is_real` accepts
    are blanked.
    """

    def without_locator(handle: Handle, written: Json) -> Json:
        return replace(handle, locator="").as_value() if handle.tag == "file" and is_real(handle) else written

    return replace_handles(args, without_locator)


def callee_key(step: Step) -> str:
    """A key for what a step (a compiled node) calls: its tool, or its model together with the question that it asks."""
    if step.tool:
        return step.tool.name
    assert step.model
    assert isinstance(step.node, Reason)
    return signature(f"model:{step.model.name}", [step.node.prompt, step.node.output])


class CallIndex(Generic[Entry]):
    """Finds entries, which are any objects that stand for calls, by callee and arguments.

    An entry's `later` arguments are those whose values are known only during the run. They match any value.
    """

    def __init__(self) -> None:
        self._entries: dict[str, dict[frozenset[str], dict[str, list[Entry]]]] = defaultdict(dict)
        """By callee, by the names of the later arguments, and by the signature of the known ones."""
        self._max_matches: dict[int, int] = {}  # by an entry's `id()`, where it is not 1

    def add(self, entry: Entry, callee: str, args: Json, later: Iterable[str] = (), max_matches: int = 1) -> None:
        """Adds an entry that can match up to `max_matches` calls. ALL_ARGUMENTS in `later` stands for every name."""
        names = frozenset(later)
        alike = self._entries[callee].setdefault(names, defaultdict(list))
        alike[signature(callee, _without(args, names))].append(entry)
        if max_matches != 1:
            self._max_matches[id(entry)] = max_matches

    def exactly(self, callee: str, args: Json) -> list[Entry]:
        """The entries with exactly these arguments and no `later` ones. The caller must not change the list."""
        return self._entries.get(callee, {}).get(frozenset(), {}).get(signature(callee, args), [])

    def match(
        self,
        callee: str,
        calls: Sequence[Json],
        usable: Callable[[Entry], bool] = lambda _: True,
        *,
        shared: bool = False,
        rank: Callable[[Entry], tuple[int, ...]] | None = None,
    ) -> list[Entry | None]:
        """For the arguments of each call, an entry with the same known arguments, or None.

        Only `usable` entries match: first those with the fewest `later` arguments, then the lowest `rank`, then the
        earliest added. Each matches at most its `max_matches` of these calls, or any number if `shared`.
        """
        matches: list[Entry | None] = [None] * len(calls)
        groups = self._entries.get(callee, {})
        for later in sorted(groups, key=lambda names: (ALL_ARGUMENTS in names, len(names))):
            unused: dict[str, Iterator[Entry]] = {}
            for position, args in enumerate(calls):
                if matches[position] is None and (key := signature(callee, _without(args, later))) in groups[later]:
                    if key not in unused:
                        alike = sorted(groups[later][key], key=rank) if rank else groups[later][key]
                        unused[key] = self._each_use(alike, usable, len(calls) if shared else None)
                    matches[position] = next(unused[key], None)
        return matches

    def _each_use(self, entries: list[Entry], usable: Callable[[Entry], bool], limit: int | None) -> Iterator[Entry]:
        """Yields each usable entry once for every call that it may match. `limit` overrides its `max_matches`."""
        for entry in filter(usable, entries):
            yield from repeat(entry, limit or self._max_matches.get(id(entry), 1))


def _without(args: Json, names: frozenset[str]) -> Json:
    if ALL_ARGUMENTS in names:
        return None
    return {name: value for name, value in args.items() if name not in names} if names else args
