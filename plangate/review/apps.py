"""The Django app for reviewing plans. At start-up it connects its signal receivers."""

from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "plangate.review"

    def ready(self) -> None:
        from plangate.plans.log import recorded
        from plangate.review.held import admit_approvers, admit_approvers_to_all
        from plangate.review.planned_calls import update_summary
        from plangate.runs.signals import calls_held, sweeping

        # Those who must confirm a waiting call get read access to its plan: at once, and by a worker's periodic check.
        calls_held.connect(admit_approvers)
        sweeping.connect(admit_approvers_to_all)
        recorded.connect(update_summary)  # A new record in a plan's log may change the plan's stored summary.
