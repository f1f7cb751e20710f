"""A symmetric relation that grows one member at a time, with rows as bit sets."""

_DIGIT_OF_BIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]
_BLOCK = 512


class Relation:
    """A new member says how it relates to the earlier ones. Telling each of them would take a Python step for every
    pair, so a row catches up only when it is read, by slicing its column out of the later rows' bytes."""

    def __init__(self) -> None:
        self._size = 0
        self._blocks: list[bytearray] = []
        self._rows: dict[int, tuple[int, int]] = {}
        """A member's row, and how many members it covers."""

    def add(self, related: int) -> int:
        """Numbers a new member, which is related to itself and to these earlier ones."""
        member = self._size
        self._size += 1
        if member % _BLOCK == 0:
            self._blocks.append(bytearray())
        self._blocks[-1] += related.to_bytes(_row_bytes(member // _BLOCK), "little")
        self._rows[member] = related, member
        return member

    def row(self, member: int) -> int:
        row, covered = self._rows[member]
        if covered < self._size:
            column = bytearray()
            for block in range(covered // _BLOCK, len(self._blocks)):
                width = _row_bytes(block)
                column += self._blocks[block][max(covered - block * _BLOCK, 0) * width + member // 8 :: width]
            row |= int(column.translate(_DIGIT_OF_BIT[member % 8])[::-1], 2) << covered | 1 << member
            self._rows[member] = row, self._size
        return row

    def release(self, member: int) -> None:
        """Frees a row that won't be read again."""
        del self._rows[member]


def _row_bytes(block: int) -> int:
    return (block + 1) * _BLOCK // 8
