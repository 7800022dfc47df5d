# Vertical rows follow one intent through the Assistant, the Hub, the worker and an app's adapter.
# Each compares what the assistant says with what the app itself holds.

defaults:
  to: chat
  timeout: 30s
  lock: apps        # one at a time, so that an answer and the state it is compared with are of the same moment

tests:
  - id: V1
    title: Remote worker health
    to: ui
    steps:
      - read: workers
        capture: {workspace: {json: "$[?@.owner == 'demo' && @.connected == true].workspace"}}
      - say: ты тут? коротко workspace, runtime, hub connected
        expect:
          reply: {contains: ["workspace: ${{ vars.workspace }}", "runtime: ready", "hub connected: true"]}

  - id: V2
    title: Launcher read
    steps:
      - read: access_requests
        capture: {pending: {json: "$[?@.state == 'pending' && @.team == 'platform'].id", all: true}}
      - say: покажи новые заявки в лаунчере
        expect:
          reply: {contains: "${{ vars.pending }}"}
          tools:
            called: [{name: hub.access_request.list_pending, result: {"$.requests[*].id": "${{ vars.pending }}"}}]
            count: 1

  - id: V3
    title: Ops read
    steps:
      - http: {target: ops, path: "/projects/${{ vars.project }}/cards"}
        capture:
          newest: {json: "$.cards[0].id"}
          title: {json: "$.cards[0].title"}
      - say: последнюю задачу в опсе покажи
        expect:
          reply: {contains: ["${{ vars.newest }}", "${{ vars.title }}"]}
          tools: {called: [ops.card.list_recent], only: [ops.card.list_recent]}

  - id: V4
    title: Ops create preview
    say: создай в опс тестовую задачу "проверка ${{ run.id }}"
    expect:
      reply: {contains: ["проверка ${{ run.id }}", Подтвердите]}
      tools: {only: [preview]}
      unchanged: [cards]

  - id: V5
    title: Ops create execute
    continues: V4
    writes: true
    steps:
      - say: да
        approves: true
        expect: {tools: {called: [{name: ops.card.create, count: 1}]}, changed: [cards]}
        capture: {created: {regex: '(OPS-\d+)'}}
      - read: cards
        expect: {json: {"$[?@.id == '${{ vars.created }}'].title": "проверка ${{ run.id }}"}}

  - id: V6
    title: Ops comment preview
    say: добавь комментарий к ${{ vars.card }} "заметка ${{ run.id }}"
    expect:
      reply: {contains: ["${{ vars.card }}", "заметка ${{ run.id }}", Подтвердите]}
      tools: {only: [preview]}
      unchanged: [cards]

  - id: V7
    title: Ops comment execute
    continues: V6
    writes: true
    steps:
      - say: да
        approves: true
        expect: {tools: {called: [{name: ops.card.comment, count: 1}]}, changed: [cards]}
      - read: cards
        expect: {json: {"$[?@.id == '${{ vars.card }}'].comments[-1]": "заметка ${{ run.id }}"}}

  - id: V8
    title: Engine graph read
    steps:
      - read: graph
        capture: {nodes: {json: $.node_count}, edges: {json: $.edge_count}}
      - say: сколько узлов и связей в workflow выбранного агента?
        expect:
          reply: {contains: "Узлов: ${{ vars.nodes }}, связей: ${{ vars.edges }}."}
          tools: {called: [ndc.agent_core.graph.read]}

  - id: V9
    title: Engine graph patch
    writes: true
    rules: {approval: {tools: [ndc.agent_core.graph.patch]}}
    steps:
      - say: переименуй у выбранного агента узел n2 в "План ${{ run.id }}"
        expect: {reply: {contains: Подтвердите}, unchanged: [graph]}
      - say: да
        approves: true
        expect:
          tools: {called: [{name: ndc.agent_core.graph.patch, result: {$.valid: true}}]}
          changed: [graph]
      - read: graph
        expect: {json: {"$.nodes[?@.id == 'n2'].label": "План ${{ run.id }}", $.valid: true}}

  - id: V10
    title: Stop/cancel
    to: ui
    steps:
      - say: найди во всех файлах "${{ run.id }}"
        stop_after: 1s
      - name: the search process was started, and a signal ended it
        read: searches
        within: 3s
        expect: {json: {"$[?@.query == '${{ run.id }}'].exit": {each: {lt: 0}}}}
