# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# Three subscribers for each user listen while the server restarts, forgets its
# sessions and drops its streams. Updates must reach all of them again, on the
# session that the calls use.
arms: [chaos]
mix:
  - tool: wait
    args: {ms: 100, jitter_ms: 50, message: "{{id}}"}
    weight: 4
  - resource: quake://ticks
subscriptions:
  - resource: quake://ticks
    subscribers: 3
concurrency: 200
users: 4
duration: 10s
faults:
  - kill
  - restart
  - expire-session
  - drop-stream
