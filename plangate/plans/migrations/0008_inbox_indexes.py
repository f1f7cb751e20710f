from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0007_summary"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="plan",
            name="plans_waiting",
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("state", "reviewable")),
                fields=["state", "ballot", "author", "state_since", "id", "family", "parent", "is_erased"],
                name="plans_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="planrecord",
            index=models.Index(
                condition=models.Q(("owner", None), ("type", "edited")), fields=["by", "plan"], name="edits_by_people"
            ),
        ),
    ]
