# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# The pool is told to stop with 1,000 slow calls in flight. They must all finish
# first, and no session, socket or goroutine may outlive it.
arms: [chaos]
tool: wait
args: {ms: 800, jitter_ms: 400, message: "{{id}}"}
concurrency: 1000
users: 4
duration: 10s
faults:
  - shutdown,count=2
