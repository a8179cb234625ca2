# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# Every fault at once, on 5,000 calls in flight for 50 users. It needs about
# 12,000 file descriptors: see docs/limits.md.
arms: [chaos]
mix:
  - tool: wait
    args: {ms: 1000, jitter_ms: 500, message: "{{id}}"}
    weight: 5
  - tool: wait
    args: {ms: 1000, jitter_ms: 500, message: "{{id}}", stream: true}
    weight: 4
  - tool: effect
    args: {key: "{{id}}"}
subscriptions:
  - quake://ticks
concurrency: 5000
users: 50
duration: 10s
overlap: true
faults:
  - kill
  - restart
  - flap
  - pause
  - upgrade
  - expire-session
  - fail-handshake
  - rotate-token
  - expire-token
  - revoke-token
  - cancel
  - reconfigure
  - shutdown
  - reset
  - blackhole
  - latency
  - drop-stream
  - http-error
