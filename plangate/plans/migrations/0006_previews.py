import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from plangate.common.append_only import append_only, erasable


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0005_erasure"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PreviewText",
            fields=[
                ("id", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("position", models.PositiveIntegerField()),
                ("text", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="preview_id",
            field=models.CharField(blank=True, db_default="", default="", max_length=16),
        ),
        migrations.AddField(
            model_name="plan",
            name="preview_lease",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="preview_state",
            field=models.CharField(
                blank=True,
                choices=[("pending", "Pending"), ("ready", "Ready")],
                db_default="",
                default="",
                max_length=7,
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("preview_state", "pending")), fields=["preview_id"], name="plans_to_preview"
            ),
        ),
        migrations.AddField(
            model_name="previewtext",
            name="plan",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="preview_texts", to="plans.plan"
            ),
        ),
        append_only("plans_previewtext"),
        erasable(
            "plans_previewtext", "delete", "EXISTS (SELECT 1 FROM plans_tombstonetext WHERE plan_id = OLD.plan_id)"
        ),
    ]
