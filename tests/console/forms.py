"""Every form of the console, for test_every_form.py. A new form adds one row."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from allauth.mfa.models import Authenticator
from django.db.models import F
from django.utils import timezone

from plangate.accounts import invitations, tokens
from plangate.audit.erasure import holds, lookups, survey
from plangate.calls.placing import CallRequest, place
from plangate.common import config
from plangate.common.environment import home
from plangate.notices.models import Delivery
from plangate.review import clones
from plangate.runs.models import Lookup
from tests.console.pages import asks_for, refund, typed
from tests.console.test_writing import YAML
from tests.previews.plans import previewed
from tests.routines import support as routines
from tests.support import plans
from tests.support.documents import call, plan, send
from tests.support.programs import wait_for
from tests.support.seed import PASSWORD

NEW_PASSWORD = "quite another password"
RECOVERY_CODE = "11111111"


class Form(NamedTuple):
    action: str
    """As in `{% form_fields %}`, or the button's `do`. allauth's forms have none."""
    by: str
    page: Callable
    """Takes the `runner`, sets the scene, and gives the address of the form's page."""
    button: str
    logs: str
    """What one success adds to a log: an account's change, a plan's record or a run's event."""
    typed: dict[str, str] = {}
    """What is typed, ticked or chosen, by the name of its field."""
    opener: str = ""
    """The text to click on first, if the form is folded away."""
    again: Literal["refused", "agrees", "repeats"] = "refused"
    """What the same form does afterwards, from a second tab. One that agrees finds its wish met, and adds nothing."""

    def __str__(self):
        return f"{self.button}, {self.logs}"


def at(path):
    return lambda runner: path


def account(name, prepare=lambda cast, subject: None):
    def page(runner):
        subject = getattr(runner.cast, name)
        prepare(runner.cast, subject)
        return f"/people/{subject.pk}/"

    return page


def with_factor(cast, person):
    Authenticator.objects.create(user=person, type="totp", data={"secret": "A" * 32})
    Authenticator.objects.create(user=person, type="recovery_codes", data={"migrated_codes": [RECOVERY_CODE]})


def own_factor(path):
    return lambda runner: with_factor(runner.cast, runner.cast.author) or f"/accounts/2fa/{path}/"


def deactivated(cast, person):
    person.is_active = False
    person.save()


def plan_page(in_state, document=None, tail=""):
    return lambda runner: in_state(runner.cast, document or refund(), runner.cast.author).console_path + tail


def run_page(stop, *script):
    return lambda runner: f"/plans/{runner.run(plan('start>a', a=send(script=[*script])), stop).id}/run/"


def running(runner):
    return f"/plans/{runner.start(plan('start>a', a=send(script=['cancelled fail']))).reaches('a').id}/run/"


def held_call(runner):
    return f"/plans/{runner.start(plan('start>a', a=send(confirm=True))).waits('confirm').id}/run/confirm/2/"


def answered(runner):
    run = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call").answer("did_not_happen")
    return f"/plans/{run.id}/run/"


def previewed_page(runner):
    return previewed(runner.cast, plan("start>a", a=call("test.peek"))).console_path


def clone_page(runner):
    return clones.clone(runner.cast.admin, runner.run(plan("start>a", a=send())).id, None)[0].console_path


def held_page(runner):
    stored = plans.drafted(runner.cast, refund())
    holds.hold_family(runner.cast.admin, stored.pk, "A dispute.")
    return f"{stored.console_path}erase/"


def second_question(runner):
    stored = plans.drafted(runner.cast, refund())
    return f"{stored.console_path}erase/?reason=Asked&seen={survey.version_of([stored])}"


def lookup_page(tail="", is_held=False):
    def page(runner):
        made = Lookup.objects.create(account=runner.cast.agent, at=timezone.now(), tool="t", args="{}", status="ok")
        if is_held:
            lookups.hold_lookup(runner.cast.admin, made.pk, "A dispute.")
        return f"/search/lookups/{made.pk}/{tail}"

    return page


def waiting_call(runner):
    place(CallRequest(runner.cast.agent, "test.pay", {"cents": 500}))
    return f"/calls/{runner.cast.agent.pk}/"


def routine_page(path):
    return lambda runner: routines.live(runner.cast, routines.routine(), runner.cast.author, "payments") and path


def suggestion_page(runner):
    alike = [plans.approved(runner.cast, refund(cents)) for cents in range(1, 6)]
    return f"{alike[0].console_path}routine/"


def failed_delivery(runner):
    with (home() / "plangate.toml").open("a") as settings:
        settings.write('\n[notices]\nwaiting = ["${NOT_SET}"]')  # so no attempt leaves the process
    config.forget()
    plans.frozen(runner.cast, refund())
    wait_for(Delivery.objects.exclude(error="").exists, "the first attempt")
    Delivery.objects.update(due_at=None, queued_at=F("at"))
    return "/deliveries/"


SOURCE = {"source": YAML}
PERSON = {"name": "newcomer", "password": NEW_PASSWORD, "roles": "auditor"}
AGENT = {"name": "bot", "owner": "author", "roles": "author"}
ANSWER = {"verdict": "failed", "reason": "The ledger says so."}
CHANGE = {"oldpassword": PASSWORD, "password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
IN_DOUBT = run_page("indeterminate_call", "unknown")
INVITED = account("author", lambda cast, person: invitations.invite(cast.admin, person))
WITH_TOKEN = account("agent", lambda cast, agent: tokens.issue(cast.admin, agent))
WITH_A_PLAN = account("agent", lambda cast, agent: plans.frozen(cast, refund()))
FOR_INPUT = plan_page(plans.frozen, asks_for())

# fmt: off
FORMS = [
    Form("save", "author", at("/new/"), "Save draft", "created", SOURCE, again="repeats"),
    Form("freeze", "author", plan_page(plans.drafted, tail="edit/"), "Save and freeze", "froze", SOURCE),
    Form("freeze", "author", plan_page(plans.drafted), "Freeze for review", "froze"),
    Form("unfreeze", "author", plan_page(plans.frozen), "Unfreeze", "unfroze"),
    Form("approve", "approver", FOR_INPUT, "Approve, to run later", "approved", typed(cents="100")),
    Form("approve_and_run", "approver", FOR_INPUT, "Approve and run now", "run_started", typed(cents="100")),
    Form("reject", "approver", plan_page(plans.frozen), "Reject", "rejected", {"comment": "Too much."}),
    Form("look_again", "approver", previewed_page, "Look again", "refreshed"),
    Form("start", "author", plan_page(plans.approved, asks_for()), "Run", "run_started", typed(cents="100")),
    Form("clone", "author", plan_page(plans.frozen), "Clone", "created", again="repeats"),
    Form("keep", "admin", clone_page, "Keep all", "edited"),
    Form("approve", "approver", waiting_call, "Approve and run", "run_started", {"comment": "Go ahead."}),
    Form("reject", "approver", waiting_call, "Reject", "rejected", {"comment": "Not this one."}),

    Form("stop", "approver", routine_page("/routines/"), "Stop payments", "unfroze"),
    Form("use", "author", routine_page("/routines/payments/"), "Run", "run_started", typed(cents="9"), again="repeats"),
    Form("save", "admin", suggestion_page, "Save it as my own draft", "created", again="repeats"),

    Form("abort", "admin", running, "Abort", "abort_requested", again="agrees"),
    Form("answer", "admin", IN_DOUBT, "Record the answer", "call_resolved", ANSWER, again="agrees"),
    Form("confirm", "approver", held_call, "Confirm", "confirmation_vote", {"comment": "Go ahead."}),
    Form("decline", "approver", held_call, "Decline", "confirmation_vote", {"comment": "Too much."}),
    Form("resume", "admin", answered, "Resume", "run_resumed"),
    Form("cancel", "admin", IN_DOUBT, "Cancel the run", "abort_requested", opener="Cancel for good…"),
    Form("cancel", "admin", run_page("node_failed", "fail"), "Close without a clone", "abort_requested"),

    Form("hold", "admin", plan_page(plans.drafted, tail="erase/"), "Put on hold", "held", {"hold_reason": "Sued."}),
    Form("release", "admin", held_page, "Release the hold", "released"),
    Form("erase", "admin", second_question, "Erase for good", "erased", {"sure": "on"}),
    Form("hold", "admin", lookup_page(), "Put on hold", "held", {"hold_reason": "Sued."}),
    Form("release", "admin", lookup_page(is_held=True), "Release the hold", "released"),
    Form("erase", "admin", lookup_page("?reason=Asked"), "Erase for good", "look-up erased", {"sure": "on"}),

    Form("send_again", "admin", failed_delivery, "Send again to .*", "sent again", again="agrees"),
    Form("discard", "admin", failed_delivery, "Discard the failed of .*", "discarded", again="agrees"),

    Form("add", "admin", at("/people/add-person/"), "Add", "added", PERSON),
    Form("add", "admin", at("/people/add-agent/"), "Add", "token issued", AGENT),
    Form("roles", "admin", account("author"), "Save roles", "roles set", {"roles": "auditor"}),
    Form("groups", "admin", account("author"), "Save groups", "groups set", {"groups": "finance, hr"}),
    Form("rename", "admin", account("author"), "Rename", "renamed", {"name": "writer"}),
    Form("email", "admin", account("author"), "Save email", "email set", {"email": "author@example.com"}),
    Form("password", "admin", account("author"), "Set password", "password set", {"password": NEW_PASSWORD}),
    Form("factors", "admin", account("author", with_factor), "Remove second factors", "second factors removed"),
    Form("invite", "admin", account("author"), "Make an invitation", "invited to single sign-on"),
    Form("unlink", "admin", INVITED, "Withdraw the invitation", "invitation withdrawn"),
    Form("deactivate", "admin", account("author"), "Deactivate", "deactivated"),
    Form("reactivate", "admin", account("author", deactivated), "Reactivate", "reactivated"),
    Form("issue", "admin", account("agent"), "Issue a token", "token issued"),
    Form("revoke", "admin", WITH_TOKEN, "Revoke", "token revoked"),
    Form("withdraw", "admin", WITH_A_PLAN, "Withdraw all", "unfroze", again="agrees"),

    Form("", "author", at("/accounts/password/change/"), "Change Password", "password changed", CHANGE),
    Form("", "author", own_factor("recovery-codes/generate"), "Generate", "second factor renewed"),
    Form("", "author", own_factor("totp/deactivate"), "Deactivate", "second factor removed"),
]
# fmt: on
