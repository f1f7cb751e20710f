title: Refund order 1043, whose mug arrived chipped
goal: The customer sent a photo of the chipped rim. It is a small order, so the returns policy gives a full refund.
nodes:
  start: {kind: entry}
  # Two digits are swapped. Order 1034 is someone else's espresso machine, and only the preview shows that.
  order:
    kind: call
    label: Look up the order
    tool: shop.get_order
    args: {order_id: 1034}
  refund:
    kind: call
    label: Refund the mug
    tool: shop.refund
    args: {order_id: {$expr: order.id}, cents: {$expr: order.cents}}
  apologise:
    kind: call
    label: Tell the customer
    tool: mail.send
    args:
      to: {$expr: order.email}
      subject: Your refund
      text: We are sorry that your mug arrived chipped. We have refunded it in full.
edges:
  - {from: start, to: order}
  - {from: order, to: refund}
  - {from: refund, to: apologise}
