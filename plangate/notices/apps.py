from django.apps import AppConfig


class NoticesConfig(AppConfig):
    name = "plangate.notices"

    def ready(self) -> None:
        from plangate.notices import sending as notices
        from plangate.plans.log import recorded
        from plangate.runs.signals import calls_held, run_stopped

        recorded.connect(notices.on_record)
        run_stopped.connect(notices.on_run_stopped)
        calls_held.connect(notices.on_calls_held)
