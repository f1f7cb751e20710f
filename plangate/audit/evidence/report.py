"""What a verified pack proves, in words."""

from collections.abc import Iterator

from plangate.audit.evidence.pack import require
from plangate.audit.evidence.tombstone import Tombstone
from plangate.audit.evidence.verify import Verifier
from plangate.common.wording import counted, listed, one_line, quoted, timestamp
from plangate.plans.core.quorum import Requirement
from plangate.plans.core.records import Approved, Authorized


def report(proved: Verifier) -> Iterator[str]:
    header, log, replay = proved.header, proved.log, proved.replay
    yield f"{'Verified' if proved.is_sealed else 'Verified, but UNSEALED'}: plan {quoted(header.plan)}."
    yield f"  Exported   {timestamp(header.exported_at)} by {header.exported_by.name}"
    yield f"  Plan       {log.state}, after {counted(log.length, 'record')}"
    if isinstance(log.approval, Authorized):
        yield f"  Digest     {log.digest}"
        yield from _routine(proved, log.approval)
    elif approval := log.approval:
        yield f"  Digest     {log.digest}"
        yield f"  Approved   {timestamp(approval.at)} by {', '.join(v.name for v in approval.voters)}"
        if preview := log.preview:
            shown = f"{counted(len(preview.calls), 'call')} shown, after {counted(len(preview.lookups), 'look-up')}"
            yield f"  Preview    {log.preview_id}: {shown}"
        yield from _rules(approval)
        if approval.input:
            yield f"  Input      {listed(approval.input)} fixed by {approval.by.name}"
    if replay:
        state = replay.state
        outcome = f"{state.outcome} ({state.stop.kind})" if state.stop else state.outcome
        yield f"  Run        {outcome}, started by {state.started.by.name}"
        against = "the plan and its preview" if log.preview else "the plan"
        yield f"  Checked    {counted(replay.calls, 'call')} in {counted(proved.head.seq, 'event')}, against {against}"
        for vote in replay.confirmations.decided:
            names = ", ".join(voter.name for voter in vote.voters or [vote.by])
            yield f"  {'Confirmed' if vote.voters else 'Declined '}  {quoted(vote.node)} by {names}"
        if state.failed_items or state.unattempted_items:
            yield f"  Items      {state.failed_items:,} failed, {state.unattempted_items:,} not attempted"
        if sources := sorted({source.plan for source in state.reused}):
            reused = counted(len(state.reused), "recorded result")
            yield f"Reused: {reused} of {listed(sources)}. Only the evidence of that run proves such a result."
        if doubled := {frame.step.id: None for frame in state.double_effects.values()}:
            yield f"Possible double effect: a late result of {listed(doubled)} contradicts an answer."
        if in_doubt := replay.failed_in_doubt:
            yield f"May have happened: {listed(in_doubt)} settled as failed after an attempt whose outcome is unknown."
        if unanswered := sorted({frame.step.id for frame in state.indeterminate()}):
            yield f"May have happened: nobody has answered for {listed(unanswered)}."
        if unchecked := replay.evaluator.unchecked:
            yield f"Not fully checked: {listed(unchecked)}, for which a file or a large value is not in the pack."
    if log.preview and (unchecked_in_preview := proved.unchecked_in_preview):
        yield f"Not fully checked: how the preview worked out the calls of {listed(unchecked_in_preview)}."
    if log.self_approvers:
        yield f"Self-approved: {listed(log.self_approvers)} wrote part of the plan, and the policy allowed that."
    if not proved.is_sealed:
        why = "The run has not stopped" if replay else "The plan has no run"
        yield f"{why}, so nothing has sealed this history. The pack shows only what the database held at the export."


def _rules(approval: Approved) -> Iterator[str]:
    for rule in approval.rules:
        asked = one_line(str(Requirement(tuple(rule.approvers), rule.approvals)))
        above = f" above {one_line(rule.above)}" if rule.above else ""
        yield f"  Rule       {listed(rule.tools)}{above}: {asked}, met by {', '.join(v.name for v in rule.voters)}"


def _routine(proved: Verifier, record: Authorized) -> Iterator[str]:
    names = ", ".join(voter.name for voter in record.voters)
    yield f"  Routine    {quoted(record.routine.id)}, at the digest {record.routine.digest}"
    if approval := proved.routine.approval:
        yield f"             approved {timestamp(approval.record.at)} by {names}"
        yield from _rules(approval.record)
        if own := approval.self_approvers:
            yield f"             {listed(own)} wrote part of the routine, and the policy allowed that"
    else:
        yield f"             approved by {names}, as its signed tombstone says"
        yield "             The routine was erased, so the instance is not checked against its content or its limits."
    yield f"  Instance   made by {record.by.name}. No person reviewed it or its input."


def match_report(proved: Verifier, tombstone: Tombstone) -> Iterator[str]:
    """Says how a verified pack stands to a verified tombstone. Raises Unproven if they are not of one history."""
    log, run, counts = proved.log, proved.head, tombstone.counts
    require(log.first_hash == tombstone.first, f"The tombstone is of another plan: {quoted(tombstone.plan)}.")
    log_fits = log.length < counts.records or log.head == tombstone.head
    run_fits = run.seq < counts.events or (run.hash or None) == tombstone.run_head
    require(log_fits and run_fits, "The pack's history is not the one that was erased, though the two began alike.")
    who = tombstone.erased_by.name if tombstone.erased_by else "retention"
    yield f"Matches the tombstone: erased {timestamp(tombstone.erased_at)} by {who}. {tombstone.reason}"
    if (log.length, run.seq) == (counts.records, counts.events):
        yield "The pack holds the whole history that was erased."
    else:
        later = f"{counted(counts.records - log.length, 'record')} and {counted(counts.events - run.seq, 'event')}"
        yield f"The pack is of the same plan, but older: {later} came after it."
