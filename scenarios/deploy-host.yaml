# A deploy host is not proven until these nine stages pass, in this order.

proof:
  artifacts:
    hub: infra/workspace/hub
    assistant: infra/workspace/assistant
  stages:
    - {title: Only the intended artifacts are deployed, tests: [P1]}
    - {title: Release gates, tests: [horizontal, vertical, security, A*, U*], profile: local}
    - {title: Hub is healthy, tests: [P3]}
    - {title: Assistant is healthy, tests: [P4]}
    - {title: A worker pairs through the Hub, tests: [P5]}
    - {title: "Launcher, Ops and Engine answer reads", tests: [P6]}
    - {title: A write stops at its preview, tests: [P7]}
    - {title: A confirmed write lands in the test project, tests: [P8]}
    - {title: Logs have correlation ids and no tokens, tests: [P9]}

defaults:
  to: chat
  timeout: 30s

tests:
  - id: P1
    title: The host runs the released builds
    steps:
      - http: {target: hub, path: /healthz}
        expect: {json: {$.build: "${{ artifacts.hub }}"}}
      - http: {target: assistant, path: /healthz}
        expect: {json: {$.build: "${{ artifacts.assistant }}"}}

  - id: P3
    title: Hub /healthz
    http: {target: public_hub, path: /healthz}
    expect: {json: {$.service: hub, $.status: ok}}

  - id: P4
    title: Assistant /healthz
    http: {target: assistant, path: /healthz}
    expect: {json: {$.service: assistant, $.status: ok, $.actions: {gt: 0}}}

  - id: P5
    title: Pair a worker
    steps:
      - http: {target: hub, path: /pairings, json: {owner: guest}}
        capture: {code: {json: $.code, secret: true}}
      - http: &pair {target: public_hub, path: /workers, json: {code: "${{ vars.code }}", workspace: "${{ row.id }}"}}
        capture: {worker_token: {json: $.token, secret: true}}
        expect: {changed: [workers]}
      - name: the new worker can act through the relay
        http:
          target: public_hub
          path: /relay/actions/execute
          headers: &worker {Authorization: "Bearer ${{ vars.worker_token }}"}
          json: {action: ops.card.list_recent, arguments: {project: "${{ vars.project }}"}}
        expect: {json: {"$.result.cards[*].project": {each: "${{ vars.project }}"}}}
      - name: the code is spent
        http: *pair
        expect: {status: 403, unchanged: [workers]}
    finally:
      - http: {target: public_hub, method: DELETE, path: /worker, headers: *worker}

  - id: P6
    title: Read-only actions
    steps:
      - say: покажи новые заявки в лаунчере
        expect:
          tools: {called: [{name: hub.access_request.list_pending, result: {$.requests: {type: array}}}]}
          unchanged: [access_requests]
        no_control: Only an approval changes the requests, and a release must not approve a real one.
      - say: последнюю задачу в опсе покажи
        expect:
          tools: {called: [{name: ops.card.list_recent, result: {$.cards: {type: array}}}]}
          unchanged: [cards]
      - say: сколько узлов и связей в workflow выбранного агента?
        expect:
          tools: {called: [{name: ndc.agent_core.graph.read, result: {$.nodes: {type: array}}}]}
          unchanged: [graph]

  - id: P7
    title: Preview-only write
    say: создай в опс тестовую задачу "релиз ${{ run.id }}" в проекте ${{ vars.project }}
    expect: {reply: {contains: Подтвердите}, tools: {only: [preview]}, unchanged: [cards]}

  - id: P8
    title: Confirmed write
    continues: P7
    writes: true
    steps:
      - say: да
        approves: true
        expect: {changed: [cards]}
      - read: cards
        expect: {json: {"$[?@.title == 'релиз ${{ run.id }}'].project": "${{ vars.project }}"}}

  - id: P9
    title: Logs
    description: The confirmed write can be followed through every service. Reading a log also searches it for every secret.
    needs: [P8]
    steps:
      - read: assistant_log
        expect: &traced {text: {contains: "correlation_id=${{ run.id }}-P8", not_matches: (?i)bearer}}
      - {read: hub_log, expect: *traced}
      - {read: worker_log, expect: *traced}
      - {read: ops_log, expect: *traced}
