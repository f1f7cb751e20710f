"""How long a frame (one execution of a node) waits to retry its call: by backoff, or as long as its service asks."""

import time
from typing import NamedTuple

from django.utils import timezone

from plangate.runs.core.frames import Frame
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS

FIRST_BACKOFF_SECONDS = 0.25
FIRST_DOUBT_SECONDS = 1.0  # the first backoff for a write in doubt: one that may have happened
LONGEST_BACKOFF_SECONDS = 60.0
OVERRUN_SECONDS = 10.0
"""How much longer a pause lasts while the attempt before it is still running in this process."""

running_attempts: set[tuple[str, int]] = set()
"""The attempts that run in this process, by idempotency key and number. They may outlast a run's stay here."""


def pause_seconds(frame: Frame) -> float:
    """The pause before a frame's next attempt, counted from the end of its latest."""
    ended = frame.ended
    # After a worker's death, waiting for its lease to run out was pause enough.
    if not ended or ended.error.code == "process_death":
        return 0
    asked = ended.retry_after if ended.retry_after <= LONGEST_RETRY_AFTER_SECONDS else 0
    if frame.answer:  # A person has said whether it happened.
        return asked
    if doubt := frame.doubt:
        # A service that was slow to answer gets as long again to finish.
        backoff = max(_doubled(FIRST_DOUBT_SECONDS, frame.attempt - doubt.attempt), doubt.seconds)
    else:
        earlier_polls = frame.polling.last_result if frame.polling else 0
        backoff = _doubled(FIRST_BACKOFF_SECONDS, frame.attempt - earlier_polls - 1)
    return max(asked, min(backoff, LONGEST_BACKOFF_SECONDS))


def _doubled(seconds: float, times: int) -> float:
    return seconds * 2.0 ** min(times, 20)


class _Pause(NamedTuple):
    """One pause. It ends at `soonest`, or as late as `latest` while the `attempt` before it still runs."""

    attempt: tuple[str, int]
    soonest: float
    latest: float

    def is_over(self, now: float) -> bool:
        return now >= (self.latest if self.attempt in running_attempts else self.soonest)


class Pauses:
    """The pauses of one run. They follow from its log, so a takeover or a resume neither skips nor restarts one."""

    def __init__(self) -> None:
        self._pauses: dict[int, _Pause] = {}  # each frame's latest, by its id
        self._waiting: dict[int, _Pause] = {}  # those whose end `any_ended` has yet to report

    def holds(self, frame: Frame) -> bool:
        """Whether the frame's next attempt must still wait."""
        pause, now = self._pauses.get(frame.id), time.monotonic()
        if not pause or pause.attempt != (frame.key, frame.attempt):
            # Another worker's clock may be ahead of this one's.
            elapsed = max((timezone.now() - frame.ended_at).total_seconds(), 0)
            soonest = now + pause_seconds(frame) - elapsed
            overrun = OVERRUN_SECONDS if frame.doubt and not frame.answer else 0
            pause = self._pauses[frame.id] = _Pause((frame.key, frame.attempt), soonest, soonest + overrun)
        if pause.is_over(now):
            return False
        self._waiting[frame.id] = pause
        return True

    def any_ended(self, now: float) -> bool:
        """Whether a pause has ended since this was last asked."""
        over = [frame_id for frame_id, pause in self._waiting.copy().items() if pause.is_over(now)]
        for frame_id in over:
            del self._waiting[frame_id]
        return bool(over)
