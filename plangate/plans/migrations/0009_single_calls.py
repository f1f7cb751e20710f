from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("plans", "0008_inbox_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="is_single_call",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
