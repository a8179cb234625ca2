upstreams:
  - name: local
    command: ./bin/srv --fast
    env: {MODE: quick}
  - name: web
    url: http://localhost:1/mcp
    headers:
      X-Team: search
mix:
  - tool: search
    upstream: web
    args: {userID: 12345678901234567890, price: 1.50, zip: "01234", day: 2026-01-31}
    weight: 3
  - tool: echo
    args: '{"message": "{{id}}"}'
    idempotent: true
  - {resource: "a://b", upstream: local}
subscriptions:
  - {resource: "a://t", subscribers: 2, upstream: local}
stages:
  - {rate: 10, duration: 2s}
  - {concurrency: 4, duration: 3s}
faults:
  - kill,count=2,upstream=local
  - {kind: cancel, at: 4s, share: 10%}
assert: p99<1s
seed: 7
