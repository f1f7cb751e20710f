# Under two_teams.toml, this plan needs one approval from Finance and one from IT.
title: Offboard the account `leaver`, and stop their salary
goal: Their last day was yesterday.
nodes:
  start: {kind: entry}
  repositories: {kind: call, tool: code.repositories, args: {login: leaver}}
  block: {kind: call, tool: directory.block, args: {login: leaver}}
  revoke:
    kind: call
    tool: code.revoke
    for_each: {items: {$expr: repositories}, max_items: 50}
    args: {login: leaver, repository: {$expr: item}}
  stop_salary: {kind: call, tool: payroll.stop, args: {login: leaver}}
edges:
  - {from: start, to: repositories}
  - {from: repositories, to: block}
  - {from: block, to: revoke}
  - {from: revoke, to: stop_salary}
