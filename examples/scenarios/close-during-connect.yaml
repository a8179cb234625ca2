# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# Callers give up, and the server's entry is replaced, while a stdio child is
# still starting. Whatever those connects produce must be closed too.
transport: stdio
arms: [chaos]
tool: wait
args: {ms: 100, jitter_ms: 50, message: "{{id}}"}
concurrency: 200
duration: 10s
faults:
  # The second of each pair lands in the connect that the first sets off.
  - {kind: reconfigure, at: 2s, every: 2s, count: 3}
  - {kind: reconfigure, at: 2005ms, every: 2s, count: 3}
  - {kind: cancel, at: 1900ms, every: 2s, count: 3, share: 50%}
