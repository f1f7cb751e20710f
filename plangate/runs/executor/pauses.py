"""How long a frame (one execution of a node) waits to retry its call: a backoff, or the service's Retry-After."""

import time
from typing import NamedTuple

from django.utils import timezone

from plangate.runs.core.frames import Frame
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS

FIRST_BACKOFF_SECONDS = 0.25
FIRST_DOUBT_SECONDS = 1.0  # the first backoff for a write in doubt: one that may have happened
LONGEST_BACKOFF_SECONDS = 60.0
MOST_EXTRA_SECONDS = 10.0
"""If the attempt that timed out is still running in this process, its retry waits up to this much longer."""

running_attempts: set[tuple[str, int]] = set()
"""The idempotency key and number of each attempt that is running in this process, even after its run stops."""


def pause_seconds(frame: Frame) -> float:
    """The pause before a frame's next attempt, counted from the end of its latest attempt."""
    ended = frame.ended
    # After a worker's death, the wait for another worker to take the run over was pause enough.
    if not ended or ended.error.code == "process_death":
        return 0
    # A longer wait is never sat out: the node fails, or a person decides.
    retry_after = ended.retry_after if ended.retry_after <= LONGEST_RETRY_AFTER_SECONDS else 0
    if frame.answer:  # A person has said whether the call happened.
        return retry_after
    if doubt := frame.doubt:
        # If the attempt was given up after N seconds, wait N more, so that a slow service can finish it.
        backoff = max(_doubled(FIRST_DOUBT_SECONDS, frame.attempt - doubt.attempt), doubt.seconds)
    else:
        # A node that polls calls many times. Only the attempts since its last result count toward the backoff.
        earlier_polls = frame.polling.last_result if frame.polling else 0
        backoff = _doubled(FIRST_BACKOFF_SECONDS, frame.attempt - earlier_polls - 1)
    return max(retry_after, min(backoff, LONGEST_BACKOFF_SECONDS))


def _doubled(seconds: float, doublings: int) -> float:
    return seconds * 2.0 ** min(doublings, 20)


class _Pause(NamedTuple):
    """One pause. It ends at `soonest`, or as late as `latest` while the `attempt` before it still runs."""

    attempt: tuple[str, int]  # as in `running_attempts`
    soonest: float  # by `time.monotonic()`, like `latest`
    latest: float

    def is_over(self, now: float) -> bool:
        return now >= (self.latest if self.attempt in running_attempts else self.soonest)


class Pauses:
    """The pauses of one run. They are timed from its log, so a change of worker neither skips nor restarts one."""

    def __init__(self) -> None:
        self._pauses: dict[int, _Pause] = {}  # each frame's latest, by its id
        self._waiting: dict[int, _Pause] = {}  # those whose end `any_ended` has yet to report

    def is_paused(self, frame: Frame) -> bool:
        """Whether the frame's next attempt must still wait."""
        pause, now = self._pauses.get(frame.id), time.monotonic()
        if not pause or pause.attempt != (frame.key, frame.attempt):
            # Another worker's clock may be ahead of this one's.
            elapsed = max((timezone.now() - frame.ended_at).total_seconds(), 0)
            soonest = now + pause_seconds(frame) - elapsed
            overrun = MOST_EXTRA_SECONDS if frame.doubt and not frame.answer else 0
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
