import json
from collections import defaultdict
from decimal import MAX_PREC, Context, Decimal

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def add_up_charges(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    charges, exact = apps.get_model("routines", "Charge").objects, Context(prec=MAX_PREC)
    for routine, runs in charges.values_list("routine").annotate(models.Count("pk")):
        sums: defaultdict[str, Decimal] = defaultdict(Decimal)
        for amounts in charges.filter(routine=routine).values_list("amounts", flat=True):
            for unit, amount in json.loads(amounts).items():
                sums[unit] = exact.add(sums[unit], Decimal(amount))
        balances = apps.get_model("routines", "Balance").objects
        balances.create(routine_id=routine, runs=runs, amounts=json.dumps(sums, default=str))


class Migration(migrations.Migration):
    dependencies = [("plans", "0009_single_calls"), ("routines", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Balance",
            fields=[
                (
                    "routine",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="plans.plan",
                    ),
                ),
                ("runs", models.PositiveIntegerField(default=0)),
                ("amounts", models.TextField(default="{}")),
            ],
        ),
        migrations.RunPython(add_up_charges),
    ]
