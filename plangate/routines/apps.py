from django.apps import AppConfig
from django.db.models.signals import post_save


class RoutinesConfig(AppConfig):
    name = "plangate.routines"

    def ready(self) -> None:
        from plangate.accounts.models import Change
        from plangate.plans.log import recorded
        from plangate.routines import ending

        recorded.connect(ending.cancel_instances)
        post_save.connect(ending.count_votes_again, sender=Change)
