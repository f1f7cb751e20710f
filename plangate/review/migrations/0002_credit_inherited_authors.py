"""Credits each approved clone to those who wrote its ancestors, as an approval now does."""

import json
from contextlib import suppress
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def credit_inherited_authors(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    credit: Any = apps.get_model("review", "Credit")  # type: ignore[misc]  # a later migration deletes it
    records = apps.get_model("plans", "PlanRecord")
    approved_clones = credit.objects.filter(plan__parent__isnull=False).values("plan")
    for plan, text in records.objects.filter(plan__in=approved_clones, position=1).values_list("plan", "text"):
        with suppress(ValueError, LookupError, TypeError):  # an altered record must not stop an upgrade
            ids = [author["id"] for author in json.loads(text)["inherited_authors"]]
            rows = [credit(plan_id=plan, account_id=account, part="wrote") for account in ids]
            credit.objects.bulk_create(rows, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("review", "0001_initial")]
    operations = [migrations.RunPython(credit_inherited_authors)]
