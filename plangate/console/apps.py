from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "plangate.console"

    def ready(self) -> None:
        from plangate.plans.log import recorded
        from plangate.review import layout_engine

        recorded.connect(layout_engine.lay_out_when_frozen)
