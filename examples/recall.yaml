title: Refund every order of the recalled toaster
goal: The toaster can overheat, so all 40 buyers get their money back.
nodes:
  start: {kind: entry}
  orders: {kind: call, tool: recall.list_orders}
  # It needs no guards: the preview looks the orders up, and shows each refund to the approver.
  refund:
    kind: call
    tool: recall.refund
    for_each: {items: {$expr: orders}, max_items: 50, on_error: continue, max_parallel: 4}
    args: {order_id: {$expr: item.id}, cents: {$expr: item.cents}}
  tell:
    kind: call
    tool: mail.send
    for_each: {items: {$expr: refund.done}, max_items: 50, on_error: continue}
    args: {to: {$expr: item.item.email}, subject: Your refund, body: Please stop using the toaster. We have refunded it.}
    guards: {to: {format: email, maxLength: 100}}
  some_failed: {kind: branch, when: len(refund.failed) > 0}
  report:
    kind: call
    tool: mail.send
    args:
      to: support@example.com
      subject: Some refunds failed
      body: {$expr: "'Please call the buyers of these orders: ' + join([str(row.item.id) for row in refund.failed], ', ')"}
    guards: {body: {type: string, maxLength: 500}}
edges:
  - {from: start, to: orders}
  - {from: orders, to: refund}
  - {from: refund, to: tell}
  - {from: refund, to: some_failed}
  - {from: some_failed, to: report, handle: match}
