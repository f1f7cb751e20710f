"""Recovery by clone: a new plan that needs its own approval, in which what is done can be kept instead of redone."""

from plangate.accounts.models import Account
from plangate.plans import access
from plangate.plans.content import content_of
from plangate.plans.core.frozen import Provenance
from plangate.plans.editing import originate
from plangate.plans.models import Plan


def clone(account: Account, plan_id: str, clone_id: str | None = None) -> tuple[Plan, bool]:
    """The clone, and whether it is new. A form that carries `editing.new_plan_id()` can be sent twice safely."""
    parent = access.writable(account, plan_id)
    content = content_of(parent)
    return originate(account, content.document, clone_id, Provenance(parent.pk, content.digest))
