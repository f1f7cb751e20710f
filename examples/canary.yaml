title: Release version 2.4 behind a canary
goal: Try it on a twentieth of the traffic, and roll it out only if it is healthy and someone says so.
nodes:
  start: {kind: entry}
  # If nobody knows whether the canary got its traffic, it is rolled back, which is harmless either way.
  canary: {kind: call, tool: deploy.set_traffic, args: {version: "2.4", percent: 5}, on_indeterminate: fail}
  warm_up: {kind: wait, seconds: 2}
  health:
    kind: call
    tool: deploy.health
    args: {version: "2.4"}
    poll: {until: result.healthy, every: 2, max_seconds: 120}
  roll_out: {kind: call, tool: deploy.set_traffic, args: {version: "2.4", percent: 100}, confirm: true}
  roll_back: {kind: call, tool: deploy.set_traffic, args: {version: "2.4", percent: 0}}
edges:
  - {from: start, to: canary}
  - {from: canary, to: warm_up}
  - {from: warm_up, to: health}
  - {from: health, to: roll_out}
  - {from: canary, to: roll_back, handle: error}
  - {from: health, to: roll_back, handle: error}
  - {from: roll_out, to: roll_back, handle: error}
