"""Heavy expressions: how much work counts as heavy, and a form of that work which another process can do.

An expression may compute for seconds. In the worker's own process it would hold the GIL, and so delay other runs,
lease renewals and pages.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from plangate.common.jsontext import Json, decode, encode
from plangate.plans.core.expressions.evaluation import MAX_WORK, Evaluation, ExpressionFailed
from plangate.plans.core.values import Value
from plangate.runs.core.frames import NEVER
from plangate.runs.core.handles import Handle, as_handle

LIGHT_WORK = MAX_WORK // 256
"""The most evaluation steps that one value may take in the worker's own process. They last about 5 ms."""


class WorkBudget:
    """Bounds the work that one run's expressions do in the worker's process, so that many light ones count as heavy."""

    _ALWAYS_ALLOWED = LIGHT_WORK // 8
    _PER_SECOND = LIGHT_WORK * 5
    _MAX_SAVED = LIGHT_WORK * 4

    def __init__(self) -> None:
        self._saved = self._MAX_SAVED
        self._refilled_at = NEVER

    def allowance(self, now: datetime) -> int:
        """The work that the next value may take."""
        if self._saved >= LIGHT_WORK:
            return LIGHT_WORK
        earned = int(max((now - self._refilled_at).total_seconds(), 0) * self._PER_SECOND)
        self._saved, self._refilled_at = min(max(self._saved, 0) + earned, self._MAX_SAVED), now
        return min(max(self._saved, self._ALWAYS_ALLOWED), LIGHT_WORK)

    def spend(self, work: int) -> None:
        self._saved -= work


class ArtifactNeeded(Exception):
    """The expression reads an artifact that its job lacks. The arguments are those of `read_artifact`."""


class NeedsMoreWork(Exception):
    """The job was given less work than an expression may do, and used it up."""


@dataclass(slots=True)
class Job:
    """A template, and all that its expressions may read."""

    template: Json
    values: dict[str, bytes]
    """The JSON of each name that it refers to, and that has a value on this route."""
    artifacts: dict[Handle, bytes] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(map(len, (*self.values.values(), *self.artifacts.values())))

    def evaluate(self, work: int = MAX_WORK) -> bytes:
        """Gives the result's JSON. Raises ExpressionFailed, ArtifactNeeded or NeedsMoreWork."""
        evaluation = Evaluation(_JobScope(self), work)
        try:
            return encode(Value(self.template).evaluate_in(evaluation))
        except ExpressionFailed:
            if evaluation.work_left < 0 and work < MAX_WORK:
                raise NeedsMoreWork from None
            raise


Offload: TypeAlias = Callable[[Job], bytes]
"""Calls `Job.evaluate`, in whichever process it chooses."""


class _JobScope:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._decoded: dict[str, Json] = {}

    def value(self, name: str) -> Json:
        if name not in self._decoded:
            self._decoded[name] = decode(self._job.values[name])
        return self._decoded[name]

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        found = as_handle(handle)
        if found not in self._job.artifacts or found.size > max_bytes:
            raise ArtifactNeeded(handle, max_bytes)
        return self._job.artifacts[found]
