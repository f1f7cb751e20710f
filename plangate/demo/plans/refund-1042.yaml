title: Refund order 1042, whose kettle arrived broken
goal: >-
  The customer sent a photo of a cracked lid on the day of delivery, so the returns policy gives a full refund
  with no need to send the kettle back.
nodes:
  start: {kind: entry}
  order:
    kind: call
    label: Look up the order
    tool: shop.get_order
    args: {order_id: 1042}
  refundable:
    kind: branch
    label: Paid, and not yet refunded?
    when: order.status == "paid" and order.refunded_cents == 0
  refund:
    kind: call
    label: Refund the full price
    tool: shop.refund
    args: {order_id: 1042, cents: {$expr: order.cents}}
    guards:
      cents: {type: integer, minimum: 1, maximum: 5000}
  apologise:
    kind: call
    label: Tell the customer
    tool: mail.send
    args:
      to: customer-42@example.com
      subject: Your refund for order 1042
      text: We are sorry that your kettle arrived broken. We have refunded it in full, and you need not return it.
  alert:
    kind: call
    label: Report the failed refund
    tool: team.notify
    args: {text: The refund of order 1042 failed. The customer has not been told.}
  hand_over:
    kind: call
    label: Hand it to a person
    tool: team.notify
    args: {text: Order 1042 is unpaid or already refunded. Please look at it.}
edges:
  - {from: start, to: order}
  - {from: order, to: refundable}
  - {from: refundable, to: refund, handle: match}
  - {from: refundable, to: hand_over, handle: no_match}
  - {from: refund, to: apologise}
  - {from: refund, to: alert, handle: error}
