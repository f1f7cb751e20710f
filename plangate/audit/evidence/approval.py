"""Checks the plan's half of a pack: its log's hash chain, that its edits give each frozen text, and the votes."""

from collections.abc import Collection, Set
from typing import Literal, assert_never

import msgspec

from plangate.audit.evidence.pack import FrozenLine, Line, PreviewLine, RecordLine, require
from plangate.common.chain import link
from plangate.plans.core import records as rec
from plangate.plans.core.fold import fold
from plangate.plans.core.frozen import Frozen, digest_of, read_frozen
from plangate.plans.core.ops import LoggedOp
from plangate.plans.core.preview import Preview, read_preview
from plangate.runs.core.events import ConfirmationVote


def check_authorship(vote: rec.Voted | rec.Approved | ConfirmationVote, authors: Collection[int]) -> None:
    wrote = vote.by.id in authors
    require(vote.self_approval or not wrote, "its voter wrote part of the plan, and it does not say so")


def check_voters(last: rec.Approved | ConfirmationVote, voted: Set[int]) -> set[int]:
    """Checks that the last vote counts enough people, and only such as have `voted`. Gives their ids."""
    voters = {voter.id for voter in last.voters}
    require(last.by.id in voters and voters <= voted, "it counts someone who did not vote")
    require(len(voters) >= last.needed, f"it has fewer than the {last.needed} votes that were needed")
    return voters


class PlanLog:
    """A plan's state after the records so far. It raises Unproven at the first that could not have happened."""

    created: rec.Created
    frozen: Frozen

    def __init__(self, plan: str) -> None:
        self.plan, self.head, self.length = plan, "", 0
        self.state: Literal["editable", "reviewable", "executable"] = "editable"
        self.approval: rec.Approved | None = None
        self.self_approvers: list[str] = []
        self._awaits_text = False
        self._awaited_preview = ""
        """The hash of the preview that the next line must hold, if it must."""
        self.digest = self.first_hash = self.preview_id = ""
        self.preview: Preview | None = None
        self._revision = 0
        self._ops: list[LoggedOp] = []
        self.authors: set[int] = set()
        self._votes: dict[int, rec.Voted | rec.Approved] = {}

    def check_turn(self, line: Line) -> None:
        """A frozen text or a preview must directly follow the record that names it."""
        require(not self._awaits_text or isinstance(line, FrozenLine), "the frozen text should come here")
        require(not self._awaited_preview or isinstance(line, PreviewLine), "the preview should come here")

    def add(self, line: RecordLine) -> None:
        self.head, self.length = link(self.head, line.text.encode()), self.length + 1
        require(self.head == line.hash, "it does not match its hash, so it was changed, or one before it is missing")
        record = rec.read_record(line.text)
        require(isinstance(record, rec.Created) == (self.length == 1), "a log has one `created`, which comes first")
        self._ops += rec.ops_of([record])
        self.authors |= {author.id for author in rec.authors_of([record])}
        self._revision += isinstance(record, rec.Edited)
        require(record.revision == self._revision, f"its revision should be {self._revision}")
        match record:
            case rec.Created():
                require(record.plan == self.plan, "it belongs to another plan than the one that the pack names")
                self.created, self.first_hash = record, self.head
            case rec.Edited():
                self._require_state(record, "editable")
            case rec.Froze():
                self._require_state(record, "editable")
                self.state, self.digest, self._awaits_text = "reviewable", record.digest, True
                self.preview_id, self.preview = record.preview, None
            case rec.Refreshed():
                self._require_state(record, "reviewable")
                self.preview_id, self.preview, self._votes = record.preview, None, {}
            case rec.Previewed():
                self._require_state(record, "reviewable")
                require(record.preview == self.preview_id and not self.preview, "no such preview was pending")
                self._awaited_preview = record.sha256
            case rec.Authorized():
                # The verifier checks it against the routine's log.
                self._require_state(record, "reviewable")
                self.state, self.approval = "executable", record
            case rec.Voted() | rec.Approved():
                self._vote(record)
            case rec.Rejected():
                self._return_to_draft(record, "reviewable")
            case rec.Unfroze():
                self._return_to_draft(record, "reviewable", "executable")
            case rec.Expired():
                self._return_to_draft(record, "executable")
            case _:
                assert_never(record)

    def add_text(self, text: str) -> None:
        require(self._awaits_text, "no `froze` record comes before it")
        require(digest_of(text) == self.digest, "it is not the text with the digest that was frozen")
        self.frozen, self._awaits_text = read_frozen(text), False
        from_ops = msgspec.structs.replace(
            self.frozen,
            plan=self.plan,
            revision=self._revision,
            document=fold(self._ops).document,
            provenance=self.created.provenance,
        )
        require(from_ops.text() == text, "the plan's edits do not lead to this text")

    def add_preview(self, text: str) -> None:
        require(self._awaited_preview, "no `previewed` record comes before it")
        require(digest_of(text) == self._awaited_preview, "it is not the preview with the hash that was recorded")
        self.preview, self._awaited_preview = read_preview(text), ""
        looked_up = {lookup.tool for lookup in self.preview.lookups}
        with_effects = {tool.name for tool in self.frozen.tools.values() if tool.has_effect}
        require(looked_up <= set(self.preview.ungated) - with_effects, "it looked something up that was gated")

    def _require_state(self, record: rec.Record, *states: str) -> None:
        require(self.state in states, f"`{record.type}` is not possible while the plan is {self.state}")
        require(
            self.state == "editable" or record.digest == self.digest, "it is about another text than the frozen one"
        )

    def _vote(self, vote: rec.Voted | rec.Approved) -> None:
        self._require_state(vote, "reviewable")
        require(not self.frozen.routine, "nobody votes on an instance")
        require(vote.preview == self.preview_id, "it names another preview than the plan's")
        require(self.preview or not self.preview_id, "it was cast before the preview was ready")
        check_authorship(vote, self.authors)
        self._votes[vote.by.id] = vote
        if isinstance(vote, rec.Approved):
            voters = check_voters(vote, self._votes.keys())
            for rule in vote.rules:
                counted = {voter.id for voter in rule.voters}
                require(counted <= voters and len(counted) >= rule.approvals, "its votes do not meet one of its rules")
            self.state, self.approval = "executable", vote
            self.self_approvers = [voter.name for voter in vote.voters if self._votes[voter.id].self_approval]

    def _return_to_draft(self, record: rec.Record, *states: str) -> None:
        self._require_state(record, *states)
        self.state, self.approval, self.self_approvers, self._votes = "editable", None, [], {}
        self._revision += 1
