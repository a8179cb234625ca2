# A contract for the built-in server:
#   mcpquake contract examples/contracts/built-in.yaml

discovery:
  tools: [echo, wait, fail, bytes, effect, create-resource]
  snapshot: built-in.tools.json

arguments:
  - tool: "*"              # each read-only tool without a case below
  - tool: fail             # it refuses every call, as it is meant to
    derive: false
  - tool: bytes
    accepts: [{n: 0}]
    refuses: [{n: -1}]
  - tool: effect           # not read-only, so it is called only because it is named
    args: {key: "{{id}}"}

errors:
  - tool: fail
    args: {message: out of stock}
    reason: {error: {code: failed, message: out of stock}}
  - name: a reply that is too large
    tool: bytes
    args: {n: 1000000000}
    reason: {error.code: invalid_argument}
envelope: [error.code, error.message]

idempotency:
  - tool: create-resource
    args: {name: "{{id}}"}
    same: .                # the whole reply is the resource's URI

auth:
  - tool: echo

deadlines:
  - tool: wait
    args: {ms: 20}
    times: 50
    within: 5s
