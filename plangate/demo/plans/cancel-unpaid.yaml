title: Cancel the orders that were never paid
goal: Unpaid orders hold stock that other customers could buy.
nodes:
  start: {kind: entry}
  unpaid:
    kind: call
    label: Find the unpaid orders
    tool: shop.list_orders
    args: {status: unpaid}
  cancel:
    kind: call
    label: Cancel each one
    tool: shop.cancel_ordr  # It is shop.cancel_order.
    for_each: {items: {$expr: unpaid}, max_items: 20}
    args: {order_id: {$expr: item.id}}
  report:
    kind: call
    label: Tell the team
    tool: team.notify
    # Its text is known only once the orders are cancelled, so it needs a guard.
    args: {text: {$expr: 'f"Cancelled {len(cancel)} unpaid orders."'}}
edges:
  - {from: start, to: unpaid}
  - {from: unpaid, to: cancel}
  - {from: cancel, to: report}
