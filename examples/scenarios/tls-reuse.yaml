# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# Over TLS a new connection costs a second handshake, so pooling buys the most.
# The replies are event streams, which a careless client cannot reuse a
# connection after. The chaos arm only watches, and counts the connections.
tls: true
arms: [pooled, per-call, chaos]
tool: wait
args: {ms: 1, stream: true, message: "{{id}}"}
concurrency: 16
duration: 3s
faults: none
