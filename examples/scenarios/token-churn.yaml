# yaml-language-server: $schema=../../docs/scenario.schema.json
#
# Tokens are rotated, expire and are revoked while 20 users keep calling. No new
# call may carry an old token, and no old session may be left behind.
arms: [chaos]
tool: wait
args: {ms: 100, jitter_ms: 50, message: "{{id}}"}
concurrency: 400
users: 20
duration: 10s
faults:
  - rotate-token,count=2
  - expire-token,count=2
  - revoke-token,share=25%
