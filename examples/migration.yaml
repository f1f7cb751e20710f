title: Normalise customers' email addresses
goal: Sign-in fails for addresses that were stored with capitals or spaces.
nodes:
  start: {kind: entry}
  backup: {kind: call, tool: db.back_up_customers}
  migrate:
    kind: call
    tool: db.execute
    args: {sql: UPDATE customers SET email = lower(trim(email))}
  count: {kind: call, tool: db.count_customers}
  sound:
    kind: branch
    label: No row was lost, and no two customers now share an address
    when: count.rows == backup.rows and count.emails == count.rows
  # Three routes lead here, and at most one is taken, so it needs no join.
  roll_back: {kind: call, tool: db.restore_customers, retries: 2}
  alert:
    kind: call
    tool: mail.send
    args: {to: oncall@example.com, subject: The email migration was rolled back, body: See the run for the cause.}
edges:
  - {from: start, to: backup}
  - {from: backup, to: migrate}
  - {from: migrate, to: count}
  - {from: count, to: sound}
  - {from: migrate, to: roll_back, handle: error}
  - {from: count, to: roll_back, handle: error}
  - {from: sound, to: roll_back, handle: no_match}
  - {from: roll_back, to: alert}
