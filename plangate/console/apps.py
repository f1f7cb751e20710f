from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "plangate.console"

    def ready(self) -> None:
        from plangate.plans.signals import recorded
        from plangate.review.layout import ahead

        recorded.connect(ahead.on_record)
