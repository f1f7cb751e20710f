from django.apps import AppConfig


class PlansConfig(AppConfig):
    name = "plangate.plans"

    def ready(self) -> None:
        from plangate.plans.applying_rules import on_record
        from plangate.plans.log import recorded

        recorded.connect(on_record)
