"""Recorded values and files, ready to show."""

from collections.abc import Iterator
from typing import NamedTuple

from plangate.common.jsontext import Json, decode
from plangate.console.views import version_of
from plangate.runs.core.handles import Handle
from plangate.runs.core.history import FrameRecord
from plangate.runs.core.payloads import Payload


class File(NamedTuple):
    key: str
    """Names it in an address. A request never says where content is stored."""
    handle: Handle


class Shown(NamedTuple):
    value: Json
    spill: File | None
    """Set in place of the value, where that was too large for the log."""
    files: list[File]

    @property
    def is_one_file(self) -> bool:
        return [file.handle.as_value() for file in self.files] == [self.value]


def file_of(handle: Handle) -> File:
    return File(version_of(handle), handle)


def shown(payload: Payload | None) -> Shown | None:
    if not payload:
        return None
    spill, files = payload.spill, [file_of(handle) for handle in payload.artifacts]
    return Shown(None, file_of(spill), files) if spill else Shown(decode(payload.raw), None, files)


def files_of(frame: FrameRecord) -> Iterator[File]:
    """Only what Plangate itself stored for this frame. A value that merely spells a handle is not among them."""
    recorded = [frame.result, *(payload for each in frame.attempts for payload in (each.args, each.late_result))]
    for payload in filter(None, recorded):
        yield from map(file_of, filter(None, (payload.spill, *payload.artifacts)))
