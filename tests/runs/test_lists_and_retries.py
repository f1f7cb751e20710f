from tests.support.documents import call, expr, look, plan, send, store, transform

SERIAL = {"max_parallel": 1}


def each(items, most=10):
    return {"items": items, "max_items": most}


def scripted_by_item(tool, items, **fields):
    args, guards = {"value": expr("item[0]"), "script": expr("item[1]")}, {"value": True, "script": True}
    return call(tool, args, guards=guards, for_each=each(items), **fields)


def test_results_come_in_the_lists_order_and_items_are_no_steps(runner):
    nodes = {"all": send(expr("item * 2"), for_each=each([3, 1, 2])), "sum": look(expr("[r.value for r in all]"))}
    run = runner.run(plan("start>all>sum", limits={"max_steps": 3}, **nodes))
    assert run.got("sum") == [[6, 2, 4]]
    assert len({line["key"] for line in run.invocations}) == 4


def test_an_empty_list_gives_an_empty_list(runner):
    assert runner.run(plan("start>all", all=send(for_each=each([])))).value("all") == []


def test_a_list_longer_than_approved_makes_no_call(runner):
    document = plan("start>ids>all", ids=look([1, 2, 3]), all=send(for_each=each(expr("ids.value"), 2)))
    run = runner.run(document, "node_failed")
    assert (run.called, run.value("all")["error"]["code"]) == (["ids"], "too_many_items")


def test_after_an_item_fails_no_other_starts_and_the_node_says_what_was_done(runner):
    items = [["a", []], ["b", ["fail"]], ["c", []]]
    nodes = {"all": scripted_by_item("test.send", items), "undo": look(expr("[d.item[0] for d in all.done]"))}
    run = runner.run(plan("start>all:error>undo", limits=SERIAL, **nodes))
    assert (run.got("all"), run.got("undo")) == (["a", "b"], [["a"]])
    assert run.value("all") == {
        "error": {"code": "tool_failed", "message": "RuntimeError: scripted fail"},
        "done": [{"index": 0, "item": ["a", []], "value": {"value": "a"}}],
    }


def test_a_list_goes_on_at_the_item_that_a_person_answered_for(runner):
    items = [["a", []], ["b", ["unknown"]], ["c", []]]
    run = runner.run(plan("start>all", limits=SERIAL, all=scripted_by_item("test.send", items)), "indeterminate_call")
    run.answer("happened", value="found").resume().ends()
    assert (run.got("all"), run.value("all")) == (["a", "b", "c"], [{"value": "a"}, "found", {"value": "c"}])


def test_a_node_named_item_is_hidden_only_inside_the_arguments(runner):
    nodes = {"item": transform([7, 8]), "all": look(expr("item"), for_each=each(expr("item")))}
    assert runner.run(plan("start>item>all", limits=SERIAL, **nodes)).got("all") == [7, 8]


def test_retries_keep_the_key_and_only_the_last_attempt_settles(runner):
    run = runner.run(plan("start>a", a=store(script=["fail", "fail"], retries=2)))
    assert [line["attempt"] for line in run.invocations] == [1, 2, 3]
    assert len({line["key"] for line in run.invocations}) == 1
    assert [event["status"] for event in run.events("node_settled", node="a")] == ["ok"]
    assert [e["status"] for e in run.events("attempt_ended")] == ["failed"] * 2


def test_retries_run_out(runner):
    assert runner.run(plan("start>a", a=store(script=["fail"] * 3, retries=1)), "node_failed").called == ["a", "a"]
