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

tabs_back = st.sampled_from([0, 0, 0, 1, 2, 3])


def test_no_sequence_of_requests_starts_content_that_was_not_approved(cast):
    deciders = st.sampled_from([cast.approver, cast.approver, cast.author_approver, cast.admin, cast.owned_agent])
    author, starts = cast.owned_agent, []

    class Requests(RuleBasedStateMachine):
        @initialize(approved=st.booleans())
        def submit(self, approved):
            self.id = frozen(cast, plan("start>a", a=send(0)), by=author).pk
            self.tabs, self.approval, self.started = [], None, False
            self.look()
            if approved:
                self.decide(cast.approver, 0, yes=True)

        def look(self):
            """A tab stays open, and a slow request goes on with the row that it loaded."""
            row = Plan.objects.get(pk=self.id)
            self.tabs.append((row, content_of(row)))

        @rule(unfreezing=st.booleans(), freezing=st.booleans())
        def edit(self, unfreezing, freezing):
            with suppress(Refusal):
                if unfreezing:
                    lifecycle.unfreeze(author, self.id)
                    self.approval = None
                    self.look()
                editing.replace_document(author, self.id, plan("start>a", a=send(len(self.tabs))))
                if freezing:
                    lifecycle.freeze(author, self.id)
                self.look()

        @rule()
        def freeze(self):
            with suppress(Refusal):
                lifecycle.freeze(author, self.id)
                self.look()

        @rule(who=deciders, back=tabs_back, yes=st.sampled_from([True, True, False]))
        def decide(self, who, back, yes):
            _, seen = self.tabs[-1 - back % len(self.tabs)]
            with suppress(Refusal):
                (gate.approve if yes else gate.reject)(who, self.id, seen.digest, "A comment.")
                assert who == cast.approver or (who == cast.author_approver and not yes)
                assert seen.digest == self.tabs[-1][1].digest
                self.approval = seen.document if yes else None
                self.look()

        @rule(back=tabs_back)
        def start(self, back):
            row, _ = self.tabs[-1 - back % len(self.tabs)]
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

    run_state_machine_as_test(Requests, settings=settings(max_examples=60, stateful_step_count=30))
    assert starts, "no sequence got as far as a start, so nothing was tested"
