# A matrix file of format 1, with every section. Every later release must load it, and this file never changes.
version: 1
name: Format 1
jobs: 2
vars: {n: 1, nested: {list: [a, b]}}
secrets:
  token: {generate: 16}
  absent: {env: NOT_SET_ANYWHERE, optional: true}
  session: {http: {target: api, path: /login}, select: $.token, optional: true}
targets:
  api:
    url: http://127.0.0.1:${{ ports.api }}
    headers: {Authorization: "Bearer ${{ secrets.token }}"}
    timeout: 5s
services:
  first: {run: exec sleep 60, ready: {shell: "true"}, timeout: 5s}
  second: {run: [sleep, 60], env: {A: b}, needs: [first]}
witnesses:
  cards: {http: {target: api, path: /cards}, select: $.cards, settle: 10ms}
  self: {files: [matrix.yaml], isolated: true}
  outside: {listen: true}
  relay: {forward: "http://127.0.0.1:${{ ports.api }}"}
  log: {service: first}
servers:
  files: {run: ["false"]}
tools:
  weather: {description: Weather, parameters: {type: object}, returns: {city: "${{ args.city }}"}}
  calc: {builtin: calculator.evaluate}
assistants:
  echo: {protocol: command, run: [cat]}
  grader: {protocol: command, run: [echo, PASS], model: always-yes}
  model: {protocol: openai, target: api, model: m, stream: true, tools: [weather, calc]}
  chat:
    protocol: http
    start: {target: api, path: /new, capture: {thread: {json: $.id}}}
    send: {target: api, path: "/chat/${{ vars.thread }}", json: {text: "${{ turn.text }}"}}
    reply: $.text
    tools: {calls: $.calls, name: $.name, arguments: $.arguments, result: $.result}
judge:
  assistant: grader
  rubric: [Is brief.]
  controls: [{criteria: Greets., reply: Hello., verdict: pass}]
profiles:
  local: {}
  live: {services: [], hosts: [127.0.0.1], read_only: true, vars: {n: 2}, targets: {api: {timeout: 1s}}}
defaults: {timeout: 30s}
mutants:
  other-number: {vars: {n: 3}, caught_by: [H1]}
proof:
  artifacts: {self: matrix.yaml}
  stages:
    - {title: Commands, tests: [H1, "1.10"], profile: local}
    - {title: Conversations, tests: [V1-V2]}
tests:
  - id: H1
    title: A command
    tags: [cwe:306]
    shell: [echo, '{"n": ${{ vars.n }}}']
    expect: {json: {$.n: {in: [1, 2]}}, time: {lt: 20s}, unchanged: [self]}
    capture: {number: {json: $.n}}
  - id: 1.10
    needs: [H1]
    each: {word: [a, b]}
    repeat: 2
    lock: one
    setup: [{shell: "true"}]
    steps: [{shell: {run: 'echo "$N"', env: {N: "${{ needs.H1.number }}"}}, within: 5s, expect: {stdout: {matches: '\d'}}}]
    finally: [{shell: "true"}]
  - {id: V1, to: echo, say: hello, expect: {reply: hello, judge: Greets.}}
  - {id: V2, to: echo, continues: V1, say: again, waiver: {reason: A sample, until: 2999-01-01}, expect: {reply: other}}
  - id: V3
    to: chat
    rules: {approval: {tools: [write]}, tools: {not_called: [{name: rm, with: {$.force: true}}]}}
    violates: [approval]
    steps: [{say: go}, {say: more, to: model, approves: true, expect: {tools: {any_of: [[calc], [weather]]}}}]
  - id: S1
    writes: true
    steps:
      - {http: {target: api, path: /cards, json: {}, race: 2}, expect: {statuses: {200: 1}, changed: [cards]}}
      - {read: outside, expect: {json: {$: {count: 0}}}}
      - {mcp: {server: files, list: tools}, reveals: [token]}
  - {id: S2, profiles: [live], todo: Later}
