from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "plangate.review"

    def ready(self) -> None:
        from plangate.plans.signals import recorded
        from plangate.review import notices
        from plangate.runs.signals import run_stopped

        recorded.connect(notices.on_record)
        run_stopped.connect(notices.on_run_stopped)
