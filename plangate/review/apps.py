from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "plangate.review"

    def ready(self) -> None:
        from plangate.review.confirmations import admit_approvers
        from plangate.runs.signals import calls_held

        calls_held.connect(admit_approvers)
