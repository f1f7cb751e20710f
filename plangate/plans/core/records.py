"""The records of a plan's log. Each one's hash is `link(the hash before it, its stored text)`, starting from ""."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from plangate.common.chain import Actor
from plangate.common.jsontext import JsonObject
from plangate.plans.core.frozen import Provenance, RoutineRef
from plangate.plans.core.ops import LoggedOp, Op, logged

TOO_OLD = "it was older than the policy allows"


class _Record(msgspec.Struct, frozen=True, gc=False, kw_only=True, tag_field="type"):
    at: datetime
    revision: int
    digest: str
    """With `revision`, the text that the record is about: the one that an edit led to, or that was decided on."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class _Act(_Record, frozen=True, kw_only=True):
    """A record of something that an account did."""

    by: Actor
    owner: Actor | None = None
    """The person behind an agent."""


class Created(_Act, frozen=True, kw_only=True, tag="created"):
    """Always the first record, at revision 0. An `Edited` with the first document follows."""

    plan: str
    nonce: str
    provenance: Provenance | None = None
    inherited_authors: list[Actor] = []
    """Those who had written part of a clone's ancestors or of an instance's routine, and their agents' owners."""
    single_call: Literal[True] | msgspec.UnsetType = msgspec.UNSET
    """Set where Plangate wrote the plan around one call that `by` asked for. Approving revision 1 then starts it."""


class Edited(_Act, frozen=True, kw_only=True, tag="edited"):
    """The ops of one request."""

    ops: list[Op]


class Froze(_Act, frozen=True, kw_only=True, tag="froze"):
    """The plan was frozen: `editable` to `reviewable`."""

    preview: str = ""
    """The id of the preview that is now to be made. Empty where there is nothing to look up."""


class Refreshed(_Act, frozen=True, kw_only=True, tag="refreshed"):
    """Someone asked for a new preview, which will have this id. Votes on any other stop counting."""

    preview: str


class Previewed(_Record, frozen=True, kw_only=True, tag="previewed"):
    """The preview with this id is ready. Its text is stored beside the log, as a frozen text is."""

    preview: str
    sha256: str
    """The hash of that text."""


class _Vote(_Act, frozen=True, kw_only=True):
    comment: str
    needed: int
    self_approval: bool
    """Whether the voter wrote part of the plan, which only `allow_self_approval` permits."""
    repeats: list[str]
    """The nodes that the voter acknowledged as repeating an effect."""
    repeats_fingerprint: str
    preview: str = ""
    """The id of the preview that the voter saw, if the plan has one."""


class Voted(_Vote, frozen=True, kw_only=True, tag="voted"):
    """An approver's yes, while more are needed."""


class MetRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """A rule of the policy that held at an approval, as the operator wrote it, with the votes that met it."""

    tools: list[str]
    approvals: int
    voters: list[Actor]
    approvers: list[str] = []
    authors: list[str] = []
    above: str | None = None
    confirm: bool = False


class Approved(_Vote, frozen=True, kw_only=True, tag="approved"):
    """The last vote needed: `reviewable` to `executable`."""

    voters: list[Actor]
    """Everyone whose vote counted, ending with `by`. Each of the others has a `Voted` on this digest."""
    family_calls: int
    """How many calls its original and clones had made. Not a time, since workers' clocks may disagree."""
    acknowledged: dict[str, list[int]] = {}
    """By plan, the frames of the family's calls that the voters saw listed, and allowed to be made once more."""
    input: JsonObject = {}
    """The input fields that `by` filled in. They hold for whoever starts the run."""
    rules: list[MetRule] = []
    totals: dict[str, str | None] = {}
    """The totals that the rules were applied to, as decimal text by unit. None where there was no bound."""


class Authorized(Approved, frozen=True, kw_only=True, tag="authorized"):
    """An instance passed the gate on its routine's authority: `reviewable` to `executable`. No person saw it.

    `by` is the caller, and `input` is what they gave. `needed` and `voters` are those of the routine's approval.
    """

    routine: RoutineRef
    approval: str
    """The hash of the `Approved` record in the routine's log."""
    charge: dict[str, str]
    """What it took of the routine's budget, as decimal text by unit."""
    comment: str = ""
    self_approval: bool = False
    repeats: list[str] = []
    repeats_fingerprint: str = ""
    family_calls: int = 0


class Rejected(_Act, frozen=True, kw_only=True, tag="rejected"):
    """An approver rejected the plan: back to `editable`, at the next revision."""

    comment: str


class Unfroze(_Act, frozen=True, kw_only=True, tag="unfroze"):
    """The freeze was withdrawn: back to `editable`, at the next revision."""


class Expired(_Record, frozen=True, kw_only=True, tag="expired"):
    """The approval expired: back to `editable`, at the next revision. No account did this."""

    cause: Literal["start", "sweep", "restore"]
    """What found it void: a request to start, or the sweep. After a restore, nobody knows whether it was used."""
    reason: str = ""
    """Why it no longer held. Empty in older records, where the reason was always age."""

    @property
    def why(self) -> str:
        if self.cause == "restore":
            return "the install was restored from a backup"
        return self.reason or TOO_OLD


Decision: TypeAlias = Froze | Voted | Approved | Authorized | Rejected | Unfroze | Expired
Record: TypeAlias = Created | Edited | Refreshed | Previewed | Decision

_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
read_record = _DECODER.decode


def ops_of(records: Iterable[Record]) -> list[LoggedOp]:
    """All the ops in these records, ready for `fold`."""
    return [entry for record in records if isinstance(record, Edited) for entry in logged(record.by.id, record.ops)]


def authors_of(records: Iterable[Record]) -> set[Actor]:
    """Everyone who wrote part of the plan, and whose approval would therefore be a self-approval."""
    authors: set[Actor] = set()
    for record in records:
        if isinstance(record, Created | Edited):
            authors.update(filter(None, (record.by, record.owner)))
        if isinstance(record, Created):
            authors.update(record.inherited_authors)
    return authors
