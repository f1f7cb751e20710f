"""Sets what a run did beside what its preview showed, for the run's pages."""

from plangate.common.jsontext import Json
from plangate.plans.core.preview import Preview, ShownCall
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.preview.shown import Shown


def shown_instead(preview: Preview, history: History, frame: Frame | FrameRecord, held: list[Json]) -> list[ShownCall]:
    """For a frame that waits as `changed` with these calls: its entries that none of them matches."""
    return Shown(preview, history.program).unmatched(frame.step, frame.route, held)


def shown_but_not_made(preview: Preview, history: History, evaluator: Evaluator) -> list[ShownCall]:
    """The calls that were shown, and that the run has passed by or can no longer reach.

    One that hung on an unknown condition or a failure is left out unless the run came to it: nobody expected it.
    """
    shown = Shown(preview, history.program)
    reached: set[int] = set()
    passed_by: set[int] = set()
    for record in history.frames.values():
        if record.item is None and (entries := shown.entries(record.step, record.route)):
            reached.update(map(id, entries))
            if record.is_settled or history.is_over:
                frames = history.item_frames(record).values() or [record]
                calls = (each for each in frames if each.was_invoked or each.reused_from)
                made = [args for call in calls if (args := arguments_of(evaluator, call)) is not None]
                passed_by.update(
                    id(each) for each in shown.unmatched(record.step, record.route, made) if not each.list_later
                )
    return [
        entry
        for entry in preview.calls
        if id(entry) in passed_by or (history.is_over and entry.certain and id(entry) not in reached)
    ]
