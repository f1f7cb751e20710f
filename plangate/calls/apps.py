from django.apps import AppConfig


class CallsConfig(AppConfig):
    name = "plangate.calls"

    def ready(self) -> None:
        from plangate.calls import watching
        from plangate.plans.log import recorded
        from plangate.runs.signals import calls_held, run_stopped

        recorded.connect(watching.on_record)
        run_stopped.connect(watching.wake)
        calls_held.connect(watching.wake)
