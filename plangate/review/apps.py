from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "plangate.review"

    def ready(self) -> None:
        from plangate.plans.log import recorded
        from plangate.review.held import admit_approvers, admit_approvers_to_all
        from plangate.review.planned_calls import update_summary
        from plangate.runs.signals import calls_held, sweeping

        calls_held.connect(admit_approvers)
        sweeping.connect(admit_approvers_to_all)
        recorded.connect(update_summary)
