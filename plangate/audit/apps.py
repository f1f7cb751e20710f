from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "plangate.audit"

    def ready(self) -> None:
        from plangate.audit.erasure.lookups import schedule_late_artifacts
        from plangate.audit.people import record_participants
        from plangate.plans.log import recorded
        from plangate.runs.signals import ended_after_erasure

        recorded.connect(record_participants)
        ended_after_erasure.connect(schedule_late_artifacts)
