"""Plans in each state, made through the services. `cast.agent` writes them, and `cast.approver` approves them."""

from contextlib import contextmanager

import pytest

from plangate.common.errors import Refusal
from plangate.plans import editing, lifecycle
from plangate.review import gate


def drafted(cast, document, by=None, plan_id=None):
    return editing.create(by or cast.agent, document, plan_id)[0]


def frozen(cast, document, by=None, plan_id=None):
    plan = drafted(cast, document, by, plan_id)
    return lifecycle.freeze(plan.author, plan.pk)


def approved(cast, document, by=None, plan_id=None):
    plan = frozen(cast, document, by, plan_id)
    return gate.approve(cast.approver, plan.pk, plan.digest)


@contextmanager
def refused(code):
    """Expects a Refusal with this code, and gives pytest's record of it."""
    with pytest.raises(Refusal) as raised:
        yield raised
    assert raised.value.code == code, raised.value.message
    assert raised.value.message
    assert raised.value.fix
