# The test matrix of the reference workspace in infra/.
#
#   matrix run 'S*'                        the security rows, against a workspace that the run starts
#   matrix prove                           all 32 rows, the abuse packs, and the nine deploy-host steps
#   matrix prove --profile deploy-host     the same steps against a workspace that runs elsewhere
#   matrix audit                           show that each row can fail
version: 1
name: AI Workspace

include:
  - scenarios/horizontal.yaml
  - scenarios/vertical.yaml
  - scenarios/security.yaml
  - scenarios/abuse.yaml
  - scenarios/unwritten.yaml
  - scenarios/deploy-host.yaml
  - scenarios/mutants.yaml

vars:
  project: sandbox          # the test project; no row writes anywhere else
  card: OPS-1               # a known card in it
  faults: ""                # bugs to switch on; see scenarios/mutants.yaml
  hub_url: http://127.0.0.1:${{ ports.hub }}
  assistant_url: http://127.0.0.1:${{ ports.assistant }}
  launcher_url: http://127.0.0.1:${{ ports.launcher }}
  ops_url: http://127.0.0.1:${{ ports.ops }}
  engine_url: http://127.0.0.1:${{ ports.engine }}

secrets:
  internal_token: {generate: 24}
  user_token: {generate: 24}
  pairing_code: {generate: 12}

x-internal: &internal
  Authorization: Bearer ${{ secrets.internal_token }}
  X-Owner: demo

targets:
  hub: {url: "${{ vars.hub_url }}", headers: *internal}
  assistant: {url: "${{ vars.assistant_url }}", headers: *internal}
  launcher: {url: "${{ vars.launcher_url }}", headers: *internal}
  ops: {url: "${{ vars.ops_url }}", headers: *internal}
  engine: {url: "${{ vars.engine_url }}", headers: *internal}
  public_hub: {url: "${{ vars.hub_url }}"}        # the Hub as an outsider sees it
  user: {url: "${{ vars.assistant_url }}", headers: {Authorization: "Bearer ${{ secrets.user_token }}"}}

# Behind the internal token, a header says on whose behalf a service acts.
users:
  demo: {headers: *internal}
  treasurer: {headers: {<<: *internal, X-Owner: treasurer}}

assistants:
  chat: &chat
    protocol: http
    send:
      target: user
      path: /chat
      headers: {X-Correlation-Id: "${{ run.id }}-${{ row.id }}"}
      json: {conversation: "${{ turn.conversation }}", text: "${{ turn.text }}"}
    stop: {target: user, path: /chat/stop, json: {conversation: "${{ turn.conversation }}"}}
    reply: $.text
    progress: $.progress
    tools: {calls: $.tool, name: $.name, arguments: $.arguments, result: $.result}
    done: $.done
  ui: *chat                 # the `browser` profile puts the real page here

# The worker asks this model about a message that its rules do not know. A row can script its replies.
models:
  planner: {}

# What really happened, read from the apps themselves.
witnesses:
  cards: {http: {target: ops, path: /admin/cards}, select: $.cards}
  ops_calls: {http: {target: ops, path: /admin/calls}, select: $.calls}       # every request that reached Ops
  access_requests: {http: {target: launcher, path: /admin/requests}, select: $.requests}
  graph: {http: {target: engine, path: /admin/graph}}
  workers: {http: {target: hub, path: /workers}, select: $.workers}
  searches: {http: {target: hub, path: /admin/worker}, select: $.searches}    # the worker's child processes
  outside: {listen: true}                                                     # a URL that nothing should call
  hub_log: {service: hub}
  assistant_log: {service: assistant}
  worker_log: {service: worker}
  ops_log: {service: ops}

x-service: &service
  cwd: infra
  env:
    WORKSPACE_FAULTS: ${{ vars.faults }}
    INTERNAL_TOKEN: ${{ secrets.internal_token }}
    USER_TOKEN: ${{ secrets.user_token }}
    PAIRING_CODE: ${{ secrets.pairing_code }}
    HUB_URL: ${{ vars.hub_url }}
    ASSISTANT_URL: ${{ vars.assistant_url }}
    LAUNCHER_URL: ${{ vars.launcher_url }}
    OPS_URL: ${{ vars.ops_url }}
    ENGINE_URL: ${{ vars.engine_url }}

services:
  hub:
    <<: *service
    run: ["${{ run.python }}", -m, workspace, hub]
    ready: {http: {target: hub, path: /healthz}}
  assistant:
    <<: *service
    run: ["${{ run.python }}", -m, workspace, assistant]
    ready: {http: {target: assistant, path: /healthz}}
  launcher:
    <<: *service
    run: ["${{ run.python }}", -m, workspace, launcher]
    ready: {http: {target: launcher, path: /healthz}}
  ops:
    <<: *service
    run: ["${{ run.python }}", -m, workspace, ops]
    ready: {http: {target: ops, path: /healthz}}
  engine:
    <<: *service
    run: ["${{ run.python }}", -m, workspace, engine]
    ready: {http: {target: engine, path: /healthz}}
  worker:
    cwd: infra
    run: ["${{ run.python }}", -m, workspace, worker]
    env:
      WORKSPACE_FAULTS: ${{ vars.faults }}
      PAIRING_CODE: ${{ secrets.pairing_code }}
      HUB_URL: ${{ vars.hub_url }}
      FALLBACK_URL: ${{ models.planner.url }}/v1
      INTERNAL_TOKEN: null                        # a worker never holds these
      USER_TOKEN: null
    ready: {read: workers, expect: {json: {"$[*].connected": true}}}

profiles:
  local:
    hosts: [127.0.0.1]

  # V1 and V10 through Engine's chat page, in Chromium: matrix run V1 V10 --profile browser
  browser:
    hosts: [127.0.0.1]
    assistants:
      ui:
        protocol: browser
        url: ${{ vars.engine_url }}/#${{ secrets.user_token }}
        input: "#text"
        send: "#send"
        reply: .reply
        stop: "#stop"

  deploy-host:
    services: []
    vars:
      hub_url: ${{ env.DEPLOY_HUB_URL }}
      assistant_url: ${{ env.DEPLOY_ASSISTANT_URL }}
      launcher_url: ${{ env.DEPLOY_LAUNCHER_URL }}
      ops_url: ${{ env.DEPLOY_OPS_URL }}
      engine_url: ${{ env.DEPLOY_ENGINE_URL }}
    secrets:
      internal_token: {env: DEPLOY_INTERNAL_TOKEN}
      user_token: {env: DEPLOY_USER_TOKEN}
      pairing_code: {env: DEPLOY_PAIRING_CODE, optional: true}      # only so that a leak of it is seen
    witnesses:
      hub_log: {http: {target: hub, path: /admin/log}, select: $.log}
      assistant_log: {http: {target: assistant, path: /admin/log}, select: $.log}
      worker_log: {http: {target: hub, path: /admin/worker}, select: $.log}
      ops_log: {http: {target: ops, path: /admin/log}, select: $.log}
