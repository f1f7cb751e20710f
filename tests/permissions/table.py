"""Who gets what from every route. Each request is a valid one, so only its sender can be the reason for a refusal.

`author` and `agent` wrote the plans that they ask about. `other_author` and `other_agent` did not.

The table is also tried on plans that a rule keeps to groups: see `RULE`.
"""

from typing import NamedTuple

from tests.support.documents import plan

PEOPLE = {"author", "other_author", "approver", "auditor", "admin"}
AGENTS = {"agent", "other_agent", "auditing_agent"}
SIGNED_IN = PEOPLE | AGENTS
ANYONE = SIGNED_IN | {"nobody"}

READERS = SIGNED_IN - {"other_author", "other_agent"}
CREATORS = {"author", "other_author", "agent", "other_agent", "admin"}
WRITERS = {"author", "agent", "admin"}
CONTROLLERS = WRITERS | {"approver"}
CALLERS = {"author", "agent"}
APPROVERS = {"approver"}
AUDITORS = {"auditor", "auditing_agent"}
ADMINS = {"admin"}


RULE = '[[policy.rules]]\ntools = ["test.*"]\nauthors = ["staff"]\napprovers = ["finance"]'
GROUPS = {"approver": ["finance"], "other_author": ["staff", "finance"], "second_approver": ["staff", "sales"]}
GROUPS |= {name: ["staff"] for name in ("author", "agent", "admin")}
"""Under `RULE`, everyone gets what the table says, and `second_approver` gets nothing of any plan."""


class Row(NamedTuple):
    """`{draft}`, `{waiting}`, `{approved}`, `{halted}`, `{asking}` and `{clone}` stand for plans in those states."""

    request: str
    allowed: set[str]
    body: dict | None = None


DOCUMENT = {"document": plan("start>other")}
SOURCE = {"do": "save", "source": "{nodes: {start: {kind: entry}}}"}
ANSWER = {"frame": 4, "attempt": 1, "verdict": "failed", "reason": "Checked."}
DECISION = {"digest": "{waiting_digest}", "comment": "Seen."}
SEEN = {"seen": "1-{waiting_digest}", "comment": "Seen."}
ERASURE_PAGES = ("/plans/{draft}/erase/", "/search/lookups/{lookup}/")
RUN_BUTTONS = ("abort", "cancel", "resume")

API = [
    Row("GET /api/", set()),
    Row("GET /api/docs", ANYONE),
    Row("GET /api/openapi.json", ANYONE),
    Row("GET /api/schema", SIGNED_IN),
    Row("GET /api/tools", SIGNED_IN),
    Row("GET /api/models", SIGNED_IN),
    Row("GET /api/plans", SIGNED_IN),
    Row("POST /api/plans", CREATORS, DOCUMENT),
    Row("GET /api/plans/{draft}", READERS),
    Row("GET /api/plans/{draft}/status", READERS),
    Row("GET /api/plans/{draft}/prose", READERS),
    Row("GET /api/plans/{draft}/ops", READERS),
    Row("POST /api/plans/{draft}/ops", WRITERS, {"ops": [{"op": "remove_node", "node": "file"}]}),
    Row("PUT /api/plans/{draft}/document", WRITERS, DOCUMENT),
    Row("POST /api/plans/{draft}/freeze", WRITERS),
    Row("POST /api/plans/{waiting}/unfreeze", CONTROLLERS),
    Row("POST /api/withdrawals", ADMINS, {"author": "agent"}),
    Row("GET /api/plans/{waiting}/effects", READERS),
    Row("POST /api/plans/{waiting}/preview", CONTROLLERS),
    Row("POST /api/plans/{waiting}/approve", APPROVERS, DECISION),
    Row("POST /api/plans/{waiting}/reject", APPROVERS, DECISION),
    Row("POST /api/plans/{approved}/run", CONTROLLERS),
    Row("GET /api/plans/{halted}/run", READERS),
    Row("GET /api/plans/{halted}/run/events", READERS),
    Row("GET /api/plans/{halted}/run/items", READERS),
    Row("POST /api/plans/{halted}/run/abort", CONTROLLERS, {"final": True}),
    Row("POST /api/plans/{halted}/run/resume", CONTROLLERS),
    Row("POST /api/plans/{halted}/run/resolve", ADMINS, ANSWER),
    Row("POST /api/plans/{asking}/run/confirm", APPROVERS, {"frame": 2, "verdict": "confirm"}),
    Row("GET /api/plans/{halted}/evidence", AUDITORS),
    Row("POST /api/plans/{halted}/clone", WRITERS),
    Row("POST /api/plans/{clone}/keep", WRITERS),
    Row("GET /api/plans?mentions=file", ADMINS | AUDITORS),
    *(Row(f"POST /api/plans/{{draft}}/{action}", ADMINS, {"reason": "Asked for."}) for action in ("erase", "hold")),
    Row("POST /api/plans/{held}/release", ADMINS),
    Row("GET /api/runs", SIGNED_IN),
    Row("GET /api/routines", SIGNED_IN),
    Row("GET /api/routines/{routine}", READERS),
    Row("GET /api/plans/{routine}/instances", READERS),
    Row("POST /api/plans/{routine}/instances", CALLERS),
    Row("POST /api/calls", CREATORS, {"tool": "test.pay", "args": {"cents": 5}}),
]

_PAGES = [
    *(Row(f"GET {path}", PEOPLE) for path in ("/", "/tools/", "/workers/", "/attention/", "/runs/")),
    Row("GET /next/?after=none", APPROVERS),
    Row("GET /runs/calls.csv", PEOPLE),
    Row("GET /runs/calls.jsonl", PEOPLE),
    Row("GET /new/", CREATORS),
    Row("POST /new/", CREATORS, SOURCE),
    Row("POST /check/", CREATORS, SOURCE),
    *(
        Row(f"GET /plans/{{waiting}}/{part}", READERS)
        for part in (
            "",
            "outdated/",
            "step/?id=file",
            "prose/",
            "lookups/",
            "text/",
            "history/",
            "history/2/",
            "family/",
        )
    ),
    Row("GET /plans/{waiting}/changes/1/", READERS),
    Row("GET /plans/{waiting}/routine/", READERS),
    Row("GET /calls/1/", PEOPLE),
    Row("POST /calls/1/", APPROVERS, {"do": "approve", "plan": "{waiting}", "seen": "1-{waiting_digest}"}),
    Row("GET /routines/", PEOPLE),
    Row("GET /routines/{routine}/", READERS),
    Row("POST /routines/{routine}/", CALLERS, {"do": "use", "seen": "{routine_digest}:"}),
    Row("POST /routines/{routine}/", CONTROLLERS, {"do": "stop", "seen": 4}),
    Row("GET /plans/{draft}/edit/", WRITERS),
    Row("POST /plans/{draft}/edit/", WRITERS, SOURCE | {"seen": 1}),
    Row("POST /plans/{draft}/", WRITERS, {"do": "freeze", "seen": "1-{draft_digest}"}),
    Row("POST /plans/{waiting}/", CONTROLLERS, SEEN | {"do": "unfreeze", "log_length": 3}),
    *(Row("POST /plans/{waiting}/", APPROVERS, SEEN | {"do": do}) for do in ("approve", "approve_and_run", "reject")),
    Row("POST /plans/{approved}/", CONTROLLERS, {"do": "start", "seen": "1-{approved_digest}"}),
    Row("POST /plans/{halted}/", WRITERS, {"do": "clone"}),
    Row("POST /plans/{clone}/", WRITERS, {"do": "keep", "seen": 1}),
    *(
        Row(f"GET /plans/{{halted}}/run/{part}", READERS)
        for part in ("", "graph/", "events/", "steps/?node=file", "frames/3/", "frames/3/files/{file}")
    ),
    *(Row("POST /plans/{halted}/run/", CONTROLLERS, {"do": do, "seen": "{last_event}"}) for do in RUN_BUTTONS),
    Row("GET /plans/{asking}/run/confirm/2/", READERS),
    *(Row("POST /plans/{asking}/run/confirm/2/", APPROVERS, {"do": do}) for do in ("confirm", "decline")),
    Row("POST /plans/{halted}/run/", ADMINS, ANSWER | {"do": "answer", "seen": 0}),
    Row("GET /plans/{halted}/evidence/", AUDITORS),
    *(Row(f"GET /people/{part}", ADMINS) for part in ("", "add-person/", "add-agent/", "{account}/")),
    Row("GET /runs/lookups/", ADMINS | AUDITORS),
    *(Row(f"GET /search/{part}", ADMINS | AUDITORS) for part in ("?mentions=file", "erasures/")),
    *(Row(f"GET {path}", ADMINS) for path in ERASURE_PAGES),
    *(Row(f"POST {path}", ADMINS, {"do": "hold", "hold_reason": "Asked for."}) for path in ERASURE_PAGES),
    Row("POST /search/lookups/{lookup}/", ADMINS, {"do": "erase", "reason": "Asked for.", "sure": "on"}),
    Row("GET /plans/{erased}/tombstone/", READERS),
    Row("GET /deliveries/", ADMINS),
    *(Row("POST /deliveries/", ADMINS, {"do": action}) for action in ("send_again", "discard")),
    Row("GET /people/changes/", ADMINS | AUDITORS),
    Row("POST /people/add-person/", ADMINS, {"do": "add", "name": "a", "roles": "admin", "single_sign_on_only": "on"}),
    Row("POST /people/add-agent/", ADMINS, {"do": "add", "name": "a", "roles": "author", "owner": "admin"}),
    Row("POST /people/{account}/", ADMINS, {"do": "roles", "seen": "approver", "roles": "admin"}),
    Row("POST /people/{account}/", ADMINS, {"do": "groups", "seen": "{account_groups}", "groups": "finance"}),
    Row("POST /people/{account}/", ADMINS, {"do": "withdraw"}),
    *(
        Row(f"GET /accounts/{part}/", PEOPLE)
        for part in ("reauthenticate", "password/change", "2fa", "2fa/reauthenticate", "2fa/totp/activate")
    ),
    Row("GET /accounts/password/set/", set()),
]
# A token opens no page.
PAGES = [row._replace(allowed=row.allowed & PEOPLE) for row in _PAGES]

# These depend on a second factor or an identity provider, and tests/accounts takes people through them. Here they must
# only show nothing to someone who is not signed in.
SIGN_IN_STEPS = [
    "/accounts/login/",
    "/accounts/logout/",
    "/accounts/inactive/",
    "/accounts/2fa/authenticate/",
    "/accounts/2fa/totp/deactivate/",
    "/accounts/2fa/recovery-codes/",
    "/accounts/2fa/recovery-codes/generate/",
    "/accounts/2fa/recovery-codes/download/",
    "/accounts/invitation/none/",
    "/accounts/oidc/none/login/",
    "/accounts/oidc/none/login/callback/",
]

MCP = [
    Row("list_tools", AGENTS),
    Row("list_plans", AGENTS),
    Row("list_routines", AGENTS),
    Row("use_routine", CALLERS, {"routine_id": "{routine}", "instance_id": "of-{routine}", "wait_seconds": 0}),
    Row("submit_plan", CREATORS, DOCUMENT),
    Row("get_plan", READERS, {"plan_id": "{draft}"}),
    Row("read_in_full", READERS, {"plan_id": "{draft}", "node": "start"}),
    Row("edit_plan", WRITERS, {"plan_id": "{draft}"} | DOCUMENT),
    Row("freeze_plan", WRITERS, {"plan_id": "{draft}"}),
    Row("wait_for_decision", READERS, {"plan_id": "{approved}"}),
    Row("start_run", CONTROLLERS, {"plan_id": "{approved}"}),
    Row("get_run", READERS, {"plan_id": "{halted}"}),
    Row("resume_run", CONTROLLERS, {"plan_id": "{halted}"}),
    Row("abort_run", CONTROLLERS, {"plan_id": "{halted}"}),
    Row("get_preview", READERS, {"plan_id": "{halted}"}),
    Row("list_items_left", READERS, {"plan_id": "{halted}"}),
    Row("clone_plan", WRITERS, {"plan_id": "{halted}", "clone_id": "{halted}-2"}),
    Row("keep_results", WRITERS, {"plan_id": "{halted}-2"}),
]
