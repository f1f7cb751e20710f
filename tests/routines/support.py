"""Routines in a line. `cast.agent` writes them, and `cast.approver` approves them."""

from contextlib import contextmanager
from datetime import timedelta

import time_machine
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.review import gate
from plangate.routines.instances import use_routine
from plangate.runs.models import Run
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen
from tests.support.runs import Started

CENTS = {"type": "integer", "minimum": 1, "maximum": 5000}
PAY = call("test.pay", {"cents": expr("start.cents")}, guards={"cents": CENTS})
NAP = {"kind": "wait", "seconds": 3600}


def routine(paths="start>pay", nodes=None, **terms):
    document = plan(paths, fields={"cents": CENTS}, title="Small payments", **{"pay": PAY} | (nodes or {}))
    return document | {"routine": {"days": 7, "runs_per_day": 50} | terms}


def napping(**terms):
    return routine("start>nap>pay", {"nap": NAP}, **terms)


def live(cast, document, by=None, plan_id=None, **approval):
    waiting = frozen(cast, document, by, plan_id)
    return gate.approve(cast.approver, waiting.pk, waiting.digest, acknowledge_routine=True, **approval)


def use(runner, plan, cents=100, by=None, plan_id=None):
    instance, _ = use_routine(by or runner.cast.agent, plan.pk, {"cents": cents}, plan_id)
    return Started(runner, instance.pk)


def member(cast, name, *groups):
    """An agent in these groups."""
    return Account.objects.create(username=name, roles=["author"], owner=cast.admin, assigned_groups=list(groups))


@contextmanager
def later(**duration):
    """Moves this process's clock, and makes each waiting run due."""
    with time_machine.travel(timezone.now() + timedelta(**duration)):
        Run.objects.filter(outcome="running", holder="").update(due_at=0)
        yield


def live_on(server, document):
    """Like `live`, on a real server."""
    return server.submit(document).freeze().approve(acknowledge_routine=True)
