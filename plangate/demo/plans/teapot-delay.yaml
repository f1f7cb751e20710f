title: Tell customers that the teapots are late
goal: The supplier has moved the teapot delivery back by a week. Everyone who is waiting should hear it from us first.
nodes:
  start: {kind: entry}
  delayed:
    kind: call
    label: Find the delayed orders
    tool: shop.list_orders
    args: {status: delayed}
  write:
    kind: call
    label: Write to each customer
    tool: mail.send
    for_each: {items: {$expr: delayed}, max_items: 10}
    args:
      to: {$expr: item.email}
      subject: Your teapot will be a week late
      text: Our supplier is running a week behind. Reply to this message if you would rather have a refund.
    guards:
      to: {type: string, pattern: '@example\.com$'}
  at_stake:
    kind: transform
    label: Add up what is at stake
    value: {$expr: 'sum([order.cents for order in delayed]) // 100'}
  both: {kind: join}
  report:
    kind: call
    label: Tell the team
    tool: team.notify
    args:
      text: {$expr: 'f"Told {len(write)} customers of the delay. Their orders are worth ${at_stake}."'}
    guards:
      text: {type: string, maxLength: 120}
edges:
  - {from: start, to: delayed}
  - {from: delayed, to: write}
  - {from: delayed, to: at_stake}
  - {from: write, to: both}
  - {from: at_stake, to: both}
  - {from: both, to: report}
