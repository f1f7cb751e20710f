from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0003_routines"),
        ("runs", "0004_lookups"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="failed_items",
            field=models.PositiveIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="held_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="held_tools",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="run",
            name="unattempted_items",
            field=models.PositiveIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="waits_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("held_since__isnull", False)), fields=["held_since"], name="run_held"
            ),
        ),
    ]
