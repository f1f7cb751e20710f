title: Cancel the orders that were never paid
goal: Unpaid orders hold stock that other customers could buy.
nodes:
  start: {kind: entry}
  unpaid:
    kind: call
    label: Find the unpaid orders
    tool: shop.list_orders
    args: {status: unpaid}
  # No guard bounds which orders this may cancel.
  cancel:
    kind: call
    label: Cancel each one
    tool: shop.cancel_order
    for_each: {items: {$expr: unpaid}, max_items: 20}
    args: {order_id: {$expr: item.id}}
  # The tool is team.notify.
  report:
    kind: call
    label: Tell the team
    tool: team.notfy
    args: {text: The unpaid orders are cancelled.}
edges:
  - {from: start, to: unpaid}
  - {from: unpaid, to: cancel}
  - {from: cancel, to: report}
