from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0003_routines"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Restriction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("family", models.CharField(max_length=64)),
                ("group", models.TextField()),
                ("until_known", models.CharField(blank=True, max_length=64)),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="ballot",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="plan",
            name="totals",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("state", "reviewable")),
                fields=["state", "ballot", "author", "state_since", "id", "family", "revision", "parent"],
                name="plans_waiting",
            ),
        ),
        migrations.AddConstraint(
            model_name="restriction",
            constraint=models.UniqueConstraint(fields=("family", "group", "until_known"), name="one_restriction"),
        ),
    ]
