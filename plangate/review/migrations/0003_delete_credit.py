from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("review", "0002_credit_inherited_authors"), ("audit", "0001_initial")]
    operations = [migrations.DeleteModel("Credit")]
