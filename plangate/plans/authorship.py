"""Who counts as an author of a plan, and so may not approve it unless the policy allows self-approval.

An author is whoever created or edited the plan or one of its ancestors, or owns an agent that did. A clone's first
record lists its ancestors' authors, since an export of its evidence holds no other plan. So does the first record of
an instance (one run of a routine) for its routine's authors.
"""

from django.db.models import Exists, OuterRef, Q, QuerySet

from plangate.accounts.models import Account
from plangate.common.rows import load_related
from plangate.plans.core.records import authors_of
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import lineage, record_at


def _contributions() -> QuerySet[PlanRecord]:
    return PlanRecord.objects.filter(type__in=("created", "edited"))


def author_ids(plan: Plan) -> set[int]:
    """The account ids of the plan's authors."""
    if plan.revision == 1 and not (plan.parent_id or plan.routine_id):  # Most are, and then no log need be read.
        load_related(plan, "author")
        return {pk for pk in (plan.author_id, plan.author.owner_id) if pk}
    inherited = authors_of([record_at(plan, 1)]) if plan.routine_id or plan.parent_id else ()
    if plan.routine_id:  # An instance is never edited, so its first record names them all.
        return {author.id for author in inherited}
    contributors = _contributions().filter(plan__in=lineage(plan)).values_list("by", "owner").distinct()
    return {pk for pair in contributors for pk in pair if pk} | {author.id for author in inherited}


def not_written_by(account: Account, plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Those of the plans that don't have the account among their `author_ids`."""
    theirs = _contributions().filter(Q(by=account) | Q(owner=account))
    created = Q(author__in=Account.objects.filter(Q(pk=account.pk) | Q(owner=account)))
    # An agent edits only what it created, so the index of people's edits has all the rest.
    edited = PlanRecord.objects.filter(type="edited", owner=None, by=account).values("plan")
    plans = plans.exclude(created).exclude(pk__in=edited)
    # Writing an ancestor counts and writing a sibling does not, so clones of such a family are checked one by one.
    of_an_instance = Exists(Plan.objects.filter(pk=OuterRef("family"), routine__isnull=False))
    clones = plans.filter(Exists(theirs.filter(plan__family=OuterRef("family"))) | of_an_instance, parent__isnull=False)
    doubtful = Plan.objects.in_bulk(list(clones.order_by().values_list("pk", flat=True)))  # An index has the ids.
    return plans.exclude(pk__in=[plan.pk for plan in doubtful.values() if account.pk in author_ids(plan)])
