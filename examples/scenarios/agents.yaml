# Fifty agents at once, each on a session of its own. One in five leaves without a word.
concurrency: 50
duration: 6s
arms: [pooled, chaos]
faults: [restart]
journeys:
  - name: researcher
    weight: 3
    data: topics.csv
    think: 100ms..400ms
    vanish: 20%
    steps:
      - list: tools
      - tool: echo
        args: {message: "{{row.topic}}"}
        save: {topic: .}
      - parallel:
          - {prompt: summary, args: {topic: "{{topic}}"}, contains: "{{row.topic}}"}
          - {tool: progress, args: {steps: 4, ms: 50}}
      - tool: wait
        args: {ms: 50, message: "{{id}}"}
        repeat: 1..3
  - name: approver
    think: 300ms
    steps:
      - tool: elicit
        args: {message: "Go ahead?"}
        answers:
          elicitation: {action: accept, content: {ok: true}, after: 100ms..300ms}
        expect: {action: accept, content: {ok: true}}
assert:
  - echo.p90<250ms
  - researcher.errors<=0
