"""Budgets the work of a run's expressions. One that needs more is *heavy*, and goes to another process as a `Job`.

*Work* is counted in evaluation steps. An expression may compute for seconds, and in the worker's own process it would
hold the GIL, and so delay other runs, lease renewals and pages.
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
"""The most evaluation steps that one template may take in the worker's own process. They last about 5 ms."""


class WorkBudget:
    """A token bucket for one run's work in the worker's process, so that a burst of cheap expressions is heavy too."""

    _LEAST_ALLOWANCE = LIGHT_WORK // 8
    _PER_SECOND = LIGHT_WORK * 5
    _CAPACITY = LIGHT_WORK * 4

    def __init__(self) -> None:
        self._tokens = self._CAPACITY
        self._refilled_at = NEVER

    def allowance(self, now: datetime) -> int:
        """The work that the next template may take."""
        if self._tokens >= LIGHT_WORK:
            return LIGHT_WORK
        earned = int(max((now - self._refilled_at).total_seconds(), 0) * self._PER_SECOND)
        self._tokens, self._refilled_at = min(max(self._tokens, 0) + earned, self._CAPACITY), now
        return min(max(self._tokens, self._LEAST_ALLOWANCE), LIGHT_WORK)

    def spend(self, work: int) -> None:
        self._tokens -= work


class ArtifactNeeded(Exception):
    """The expression reads a stored file that is not in `Job.artifacts`. Its `args` are the handle and `max_bytes`."""


class NeedsMoreWork(Exception):
    """The job ran out of the `work` that it was given, and may succeed with more."""


@dataclass(slots=True)
class Job:
    """A JSON `template` with expressions in it, and all that those may read."""

    template: Json
    values: dict[str, bytes]
    """By name, the JSON of each earlier result that it refers to."""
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
