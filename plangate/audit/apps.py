from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "plangate.audit"

    def ready(self) -> None:
        from plangate.audit.people import record_participants
        from plangate.plans.log import recorded

        recorded.connect(record_participants)
