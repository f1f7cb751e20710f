from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "plangate.review"

    def ready(self) -> None:
        from plangate.plans.log import recorded
        from plangate.review.confirmations import admit_approvers
        from plangate.review.planned_calls import keep_summary
        from plangate.runs.signals import calls_held

        calls_held.connect(admit_approvers)
        recorded.connect(keep_summary)
