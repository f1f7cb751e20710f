from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "plangate.console"

    def ready(self) -> None:
        from plangate.audit.erasure.cleanup import erased
        from plangate.console.tombstones import forget_copies
        from plangate.plans.log import recorded
        from plangate.review import layout_engine

        erased.connect(forget_copies)
        recorded.connect(layout_engine.lay_out_when_frozen)
