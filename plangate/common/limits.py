"""The sizes past which input is refused."""

from dataclasses import dataclass

from plangate.common.errors import Refusal

MIB = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Limit:
    """A named maximum. Input past it is refused with `too_large`."""

    name: str
    most: int
    unit: str
    fix: str

    def refusal(self, what: str) -> Refusal:
        message = f"{what} is over the limit `{self.name}` of {self.most:,} {self.unit}."
        return Refusal("too_large", message, self.fix, limit=self.name)

    def enforce(self, amount: int, what: str) -> None:
        if amount > self.most:
            raise self.refusal(what)


REQUEST = Limit("request", 16 * MIB, "bytes", "Send less, and let a tool fetch large data while the plan runs.")
NODES = Limit("nodes", 10_000, "nodes", "Split the plan, or use `for_each` for calls that repeat.")
EDGES = Limit("edges", 50_000, "edges", "Split the plan, or lead many edges through one join.")
NESTING = Limit("nesting", 64, "levels", "Flatten the value.")
EXPRESSION = Limit("expression", 4_000, "characters", "Compute parts of it in `transform` nodes.")

MOST_FRAMES = 1_000_000
"""The frames that one run may queue, not counting `for_each` items. The freeze checks it."""

MOST_DIGITS = 4_000
"""The digits that an integer may have. Python neither reads nor writes ones much longer."""

INTEGER_BOUND = 10**MOST_DIGITS
"""The smallest integer that has more than `MOST_DIGITS` digits."""

DEFAULT_CONCURRENCY = 1000
"""The runs that one worker drives at once, unless `--concurrency` says otherwise."""

INLINE_VALUE_BYTES = MIB
"""A value above this is kept as an artifact, and the log holds its handle."""
