title: Pay this month's invoices
goal: Five suppliers are due. They are paid in order, and a refusal stops the rest.
nodes:
  start: {kind: entry}
  invoices: {kind: call, tool: bank.list_invoices}
  pay:
    kind: call
    tool: bank.pay
    for_each: {items: {$expr: invoices}, max_items: 10, max_parallel: 1}
    args: {invoice_id: {$expr: item.id}, cents: {$expr: item.cents}}
edges:
  - {from: start, to: invoices}
  - {from: invoices, to: pay}
