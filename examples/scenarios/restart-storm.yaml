# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# The server dies again and again under 2,000 calls in flight. Each restart
# must cost each user one initialize, however many calls race for it.
arms: [chaos]
tool: wait
args: {ms: 400, jitter_ms: 200, message: "{{id}}"}
concurrency: 2000
users: 4
duration: 10s
faults:
  - kill,count=2
  - restart
  - flap
