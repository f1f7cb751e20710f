"""Whatever is asked, by whomever and in whatever order, a start gets exactly what an approver saw and approved."""

from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from plangate.common.errors import Refusal
from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_at
from plangate.review import clones, gate
from tests.support.documents import plan, send
from tests.support.plans import frozen

newest_mostly = st.sampled_from([-1, -1, -1, 0])


def test_no_sequence_of_requests_starts_content_that_was_not_approved(cast):
    deciders = st.sampled_from([cast.approver, cast.approver, cast.author_approver, cast.admin, cast.owned_agent])
    author, starts = cast.owned_agent, []

    class Requests(RuleBasedStateMachine):
        @initialize()
        def submit(self):
            self.id = frozen(cast, plan("start>a", a=send(0)), by=author).pk
            self.tabs, self.approval, self.started = [], None, False
            self.look()

        def look(self):
            """A tab stays open, and a slow request goes on with the row that it loaded."""
            row = Plan.objects.get(pk=self.id)
            self.tabs.append((row, content_of(row)))

        @rule(value=st.integers(1, 3), unfreezing=st.booleans())
        def edit(self, value, unfreezing):
            with suppress(Refusal):
                if unfreezing:
                    lifecycle.unfreeze(author, self.id)
                    self.approval = None
                editing.replace_document(author, self.id, plan("start>a", a=send(value)))
                self.look()

        @rule()
        def freeze(self):
            with suppress(Refusal):
                lifecycle.freeze(author, self.id)
                self.look()

        @rule(who=deciders, tab=newest_mostly, yes=st.sampled_from([True, True, False]))
        def decide(self, who, tab, yes):
            _, seen = self.tabs[tab]
            with suppress(Refusal):
                (gate.approve if yes else gate.reject)(who, self.id, seen.digest, "A comment.")
                assert who == cast.approver or (who == cast.author_approver and not yes)
                self.approval = seen.document if yes else None
                self.look()

        @rule(tab=newest_mostly)
        def start(self, tab):
            row, _ = self.tabs[tab]
            row.has_run = False
            with suppress(Refusal):
                lifecycle.ensure_startable(row)
                lifecycle.claim(row)
                assert not self.started
                assert frozen_at(row.digest).document == self.approval
                self.started = True
                starts.append(row.digest)

        @rule()
        def go_on_with_a_clone(self):
            if self.started:
                self.id = clones.clone(author, self.id)[0].pk
                self.tabs, self.approval, self.started = [], None, False
                self.look()

    run_state_machine_as_test(Requests, settings=settings(max_examples=30, stateful_step_count=30))
    assert starts, "no sequence got as far as a start, so nothing was tested"
