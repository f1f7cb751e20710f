title: Offboard the account `leaver`
goal: Their last day was yesterday.
nodes:
  start: {kind: entry}
  # Looked up before any write, so the approver sees each repository by name, and `revoke` needs no guard.
  repositories: {kind: call, tool: code.repositories, args: {login: leaver}}
  block: {kind: call, tool: directory.block, args: {login: leaver}}
  revoke:
    kind: call
    tool: code.revoke
    for_each: {items: {$expr: repositories}, max_items: 50}
    args: {login: leaver, repository: {$expr: item}}
  transfer:
    kind: call
    tool: drive.transfer
    args: {login: leaver, to: {$expr: block.manager}}
    guards: {to: &colleague {type: string, pattern: '^[a-z.]+@example\.com$'}}
  done: {kind: join}
  report:
    kind: call
    tool: mail.send
    args:
      to: {$expr: block.manager}
      subject: Offboarding is complete
      body: {$expr: 'f"Repositories closed: {len(revoke)}. Documents that are now yours: {transfer.documents}."'}
    guards: {to: *colleague, body: {type: string, maxLength: 200}}
edges:
  - {from: start, to: block}
  - {from: start, to: repositories}
  - {from: repositories, to: revoke}
  - {from: block, to: transfer}
  - {from: revoke, to: done}
  - {from: transfer, to: done}
  - {from: done, to: report}
