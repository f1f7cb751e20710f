"""Checks an instance against its routine, whose log comes first in the instance's pack."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from plangate.audit.evidence import pack
from plangate.audit.evidence.approval import PlanLog
from plangate.audit.evidence.pack import require
from plangate.audit.evidence.tombstone import Tombstone
from plangate.common.jsontext import JsonObject
from plangate.plans.core import records as rec
from plangate.plans.core.frozen import Frozen

_CLOCK_SKEW = timedelta(minutes=5)
"""An approval, a use and an end may each be recorded by another machine."""


class RoutineApproval(NamedTuple):
    """A routine's log as it stood once it was approved."""

    hash: str
    record: rec.Approved
    frozen: Frozen
    authors: frozenset[int]
    self_approvers: list[str]


class RoutineLog:
    """A routine's log up to one approval, and the record that ended that approval, if there is one."""

    def __init__(self) -> None:
        self.approval: RoutineApproval | None = None
        self.tombstone: Tombstone | None = None
        """Of an erased routine. It shows who approved which digest, and nothing of the routine's content or limits."""
        self._log = PlanLog("")
        self._end: rec.Record | None = None

    def add(self, line: pack.PlanLine) -> None:
        self._log.check_turn(line)
        if isinstance(line, pack.FrozenLine):
            self._log.add_text(line.text)
        elif isinstance(line, pack.PreviewLine):
            self._log.add_preview(line.text)
        else:
            self._add_record(line)

    def _add_record(self, line: pack.RecordLine) -> None:
        log, record = self._log, rec.read_record(line.text)
        if isinstance(record, rec.Created):
            log.plan = record.plan  # Nothing before it names the routine.
        log.add(line)
        if log.approval:
            self.approval = RoutineApproval(
                log.head, log.approval, log.frozen, frozenset(log.authors), log.self_approvers
            )
            self._end = None
        elif self.approval:
            self._end = self._end or record

    def check(self, instance: PlanLog, record: rec.Authorized) -> None:
        """Checks the record with which an instance passed the gate."""
        if self.tombstone and not self.approval:
            signed = [(self.tombstone.plan, each.hash, each.digest, each.voters) for each in self.tombstone.approvals]
            claimed = (record.routine.id, record.approval, record.routine.digest, record.voters)
            require(claimed in signed, "it names an approval that its routine's tombstone does not have")
            require(instance.frozen.routine == record.routine, "its content names another routine")
            return
        require(self.approval, "the pack lacks the approval of its routine")
        assert self.approval
        approved, frozen = self.approval.record, self.approval.frozen
        named = (record.approval, record.routine.id, record.routine.digest)
        require(
            named == (self.approval.hash, frozen.plan, approved.digest), "it names another approval than its routine's"
        )
        terms = frozen.document.routine
        require(terms, "the plan that it follows from was not approved as a routine")
        assert terms
        expected = frozen.instance(instance.plan, approved.digest)
        require(instance.frozen.text() == expected.text(), "its content is not its routine's")
        require(
            (record.voters, record.needed) == (approved.voters, approved.needed),
            "it names other votes than its routine's",
        )
        require(self.approval.authors <= instance.authors, "it leaves out an author of its routine")
        require(
            approved.at - _CLOCK_SKEW <= record.at <= approved.at + terms.lifetime, "it is outside its routine's days"
        )
        require(not self._end or record.at <= self._end.at + _CLOCK_SKEW, "its routine had ended")
        for unit, most in terms.budget.items():
            require(0 <= Decimal(record.charge.get(unit, 0)) <= most, "its charge is outside its routine's budget")

    @property
    def fixed_input(self) -> JsonObject:
        return self.approval.record.input if self.approval else {}
