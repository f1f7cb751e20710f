title: Small goodwill refunds
goal: >-
  Support may give up to $10 back for a late or scuffed parcel without asking each time. Anything larger still comes
  to you as a plan of its own.
routine: {days: 30, runs_per_day: 20, amount_per_day: {USD: 100}}
nodes:
  start:
    kind: entry
    fields:
      order: &order {type: integer, minimum: 1000, maximum: 1999}
      cents: &cents {type: integer, minimum: 1, maximum: 1000}
  refund:
    kind: call
    tool: shop.refund
    args: {order_id: {$expr: start.order}, cents: {$expr: start.cents}}
    guards: {order_id: *order, cents: *cents}
edges:
  - {from: start, to: refund}
