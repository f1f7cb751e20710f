"""A symmetric matrix of bits that grows by one row and column at a time. Each row is an integer."""

from functools import lru_cache

_BLOCK = 1024
"""How many members have their rows stored together, at the same width."""


class BitMatrix:
    """Records which pairs of members are related.

    A new member comes with its row. Setting its bit in each earlier row would take a Python step for every pair.
    Instead, each eight new rows are stored transposed, which gives every earlier member one byte about those eight. A
    row is brought up to date when it is read, by slicing out its bytes.
    """

    def __init__(self) -> None:
        self._stored = 0
        self._blocks: list[bytearray] = []
        self._newest: list[int] = []
        self._rows: dict[int, tuple[int, int]] = {}
        """Each member's row, and the number of the first member that the row does not cover yet."""

    def add(self, related: int) -> int:
        """Adds a member that is related to itself and to the earlier members in `related`, and returns its number."""
        member = self._stored + len(self._newest)
        self._rows[member] = related | 1 << member, self._stored
        self._newest.append(related)
        if len(self._newest) == 8:
            if self._stored % _BLOCK == 0:
                self._blocks.append(bytearray())
            self._blocks[-1] += _transposed(self._newest, _width(self._stored // _BLOCK))
            self._stored += 8
            self._newest = []
        return member

    def row(self, member: int) -> int:
        row, covered = self._rows[member]
        if covered < self._stored:
            column = bytearray()
            for block in range(covered // _BLOCK, len(self._blocks)):
                width, skipped = _width(block), max(covered - block * _BLOCK, 0)
                column += self._blocks[block][(skipped + member % 8) * width + member // 8 :: 8 * width]
            row |= int.from_bytes(column, "little") << covered
            self._rows[member] = row, self._stored
        for number, newer in enumerate(self._newest, self._stored):
            if newer >> member & 1:
                row |= 1 << number
        return row

    def release(self, member: int) -> None:
        """Frees a row that won't be read again."""
        del self._rows[member]

    @property
    def is_mostly_released(self) -> bool:
        return self._stored > 16 * len(self._rows) + 256

    def compacted(self) -> tuple["BitMatrix", dict[int, int]]:
        """A smaller matrix without the released members, and the new number of each member that is left."""
        narrower, numbers = BitMatrix(), dict[int, int]()
        for member in sorted(self._rows):
            digits = f"{self.row(member):b}"
            numbers[member] = narrower.add(int("0" + "".join([digits[~other] for other in reversed(numbers)]), 2))
        return narrower, numbers


def _width(block: int) -> int:
    return (block + 1) * _BLOCK // 8


@lru_cache(3)
def _repeated(byte: int, width: int) -> int:
    return int.from_bytes(bytes([byte]) * width, "little")


def _transposed(rows: list[int], width: int) -> bytes:
    """Flips every 8-by-8 tile of bits at once, by swapping its quarters, then theirs, then theirs."""
    for distance, byte in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        for upper in range(8):
            if not upper & distance:
                change = (rows[upper] >> distance ^ rows[upper + distance]) & _repeated(byte, width)
                rows[upper] ^= change << distance
                rows[upper + distance] ^= change
    return b"".join(row.to_bytes(width, "little") for row in rows)
