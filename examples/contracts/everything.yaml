# A contract for @modelcontextprotocol/server-everything 2026.8.31:
#   mcpquake contract examples/contracts/everything.yaml -- mcp-server-everything stdio

discovery:
  tools: [echo, get-sum, trigger-long-running-operation]
  snapshot: everything.tools.json

arguments:
  - tool: "*"
  - tool: get-resource-links
    accepts: [{count: 10}]
    refuses: [{count: 0}, {count: 11}]
  - tool: trigger-long-running-operation
    args: {duration: 0.01, steps: 1}
    skip: [duration]       # its default is ten seconds

# This server's errors are plain text, so there is no reason to match.
errors:
  - tool: get-sum
    args: {a: one, b: 2}
    contains: expected number
  - tool: get-structured-content
    args: {location: Atlantis}
    contains: location

deadlines:
  - tool: trigger-long-running-operation
    args: {duration: 0.2, steps: 2}
    times: 20
    within: 10s
