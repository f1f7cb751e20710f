"""What a run's pages show of a frame: its call in words, and its values and files."""

from collections.abc import Iterator
from typing import NamedTuple

from plangate.common.jsontext import Json, decode
from plangate.console.views import version_of
from plangate.plans.core.amounts import sentence_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.handles import Handle
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.payloads import Payload


def sentence_for(frame: FrameRecord, history: History) -> str | None:
    """A frame's call in its tool's words, if it has any."""
    tool = frame.step.tool
    args = arguments_of(Evaluator(history, ARTIFACT_STORE), frame) if tool and tool.says else None
    return sentence_of(tool, args) if tool and args is not None else None


class File(NamedTuple):
    key: str
    """The file's name in its download address. It is a hash, so a request never names a storage location."""
    handle: Handle


class DisplayValue(NamedTuple):
    """A recorded value, decoded, with the files that it refers to."""

    value: Json
    spill: File | None
    """Set in place of the value, where that was too large for the log."""
    files: list[File]

    @property
    def is_one_file(self) -> bool:
        return [file.handle.as_value() for file in self.files] == [self.value]


def file_of(handle: Handle) -> File:
    return File(version_of(handle), handle)


def display_value(payload: Payload | None) -> DisplayValue | None:
    if not payload:
        return None
    spill, files = payload.spill, [file_of(handle) for handle in payload.artifacts]
    return DisplayValue(None, file_of(spill), files) if spill else DisplayValue(decode(payload.raw), None, files)


def files_of(frame: FrameRecord) -> Iterator[File]:
    """The files that Plangate stored for this frame. A value that only looks like a handle is not one."""
    recorded = [frame.result, *(payload for each in frame.attempts for payload in (each.args, each.late_result))]
    for payload in filter(None, recorded):
        yield from map(file_of, filter(None, (payload.spill, *payload.artifacts)))
