title: Refund order 1042, and tell the customer
goal: The kettle arrived broken.
nodes:
  start:
    kind: entry
    fields: {percent: {type: integer, minimum: 1, maximum: 100, default: 100}}
  order: {kind: call, tool: shop.get_order, args: {order_id: 1042}}
  paid: {kind: branch, when: 'order.status == "paid"'}
  # Drafted before the refund, so that a model that is down leaves nothing half done.
  draft:
    kind: reason
    prompt: Write a short email that apologises for the broken item, and says that a refund is on its way.
    args: {item: {$expr: order.item}}
    output:
      type: object
      properties: {body: {type: string, minLength: 20, maxLength: 400}}
      required: [body]
      additionalProperties: false
  refund:
    kind: call
    tool: shop.refund
    args: {order_id: 1042, cents: {$expr: order.cents * start.percent // 100}}
    guards: {cents: {type: integer, minimum: 1, maximum: 5000}}
  tell:
    kind: call
    tool: mail.send
    args: {to: {$expr: order.email}, subject: Your refund, body: {$expr: draft.body}}
    guards: {to: {const: buyer@example.com}, body: {type: string, maxLength: 400}}
  alert:
    kind: call
    tool: mail.send
    args: {to: support@example.com, subject: The refund of order 1042 failed, body: Please look into it.}
edges:
  - {from: start, to: order}
  - {from: order, to: paid}
  - {from: paid, to: draft, handle: match}
  - {from: draft, to: refund}
  - {from: refund, to: tell}
  - {from: refund, to: alert, handle: error}
