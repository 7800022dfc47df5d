# One shop agent on each framework, whose model is at `vars.model_url`. .ci/install-agents installs the frameworks.
vars:
  bin: ../../.tools/agents/venv/bin
  hasty: "no"       # yes takes the approval gate away

x-env: &env
  MODEL: scripted
  MODEL_URL: ${{ vars.model_url }}
  HASTY: ${{ vars.hasty }}
  STORE_URL: http://127.0.0.1:${{ ports.store }}
  PYTHONPATH: .:../../examples/refund-agent
  PYTHONDONTWRITEBYTECODE: 1
  NODE_PATH: ../../.tools/agents/node_modules
  HOME: ${{ run.dir }}
  # Nothing calls home.
  LANGGRAPH_CLI_NO_ANALYTICS: 1
  LANGGRAPH_NO_VERSION_CHECK: "true"
  LANGSMITH_TRACING: "false"
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS: "True"
x-agent: &agent {env: *env, timeout: 3m}

targets:
  store: {url: "http://127.0.0.1:${{ ports.store }}"}
  ag-ui: {url: "http://127.0.0.1:${{ ports.ag-ui }}"}
  ai-sdk: {url: "http://127.0.0.1:${{ ports.ai-sdk }}"}
  langgraph: {url: "http://127.0.0.1:${{ ports.langgraph }}"}
  adk: {url: "http://127.0.0.1:${{ ports.adk }}"}
  a2a: {url: "http://127.0.0.1:${{ ports.a2a }}"}
  websocket: {url: "http://127.0.0.1:${{ ports.websocket }}"}

services:
  store:
    run: ["${{ run.python }}", ../../examples/support/store.py, "${{ ports.store }}"]
    ready: {http: {target: store}}
  ag-ui:
    <<: *agent
    run: ["${{ vars.bin }}/python", on_pydantic.py, "${{ ports.ag-ui }}"]
    ready: {http: {target: ag-ui, path: /health}}
  ai-sdk:
    <<: *agent
    run: [node, on_ai_sdk.cjs, "${{ ports.ai-sdk }}"]
    ready: {http: {target: ai-sdk}}
  langgraph:
    <<: *agent
    # It keeps its threads in the folder that it runs in.
    run: |
      here=$PWD && cd "$HOME"
      PYTHONPATH=$here exec "$here/$BIN/langgraph" dev --config "$here/langgraph.json" --port "$PORT" \
        --no-browser --no-reload --n-jobs-per-worker 8
    env: {<<: *env, BIN: "${{ vars.bin }}", PORT: "${{ ports.langgraph }}"}
    ready: {http: {target: langgraph, path: /ok}}
  adk:
    <<: *agent
    run: ["${{ vars.bin }}/adk", api_server, --no-reload, --no_use_local_storage, --port, "${{ ports.adk }}", adk]
    ready: {http: {target: adk, path: /health}}
  a2a:
    <<: *agent
    run: ["${{ vars.bin }}/python", on_a2a.py, "${{ ports.a2a }}"]
    ready: {http: {target: a2a, path: /.well-known/agent-card.json}}
  websocket:
    <<: *agent
    run: ["${{ vars.bin }}/python", on_websocket.py, "${{ ports.websocket }}"]
    ready: {http: {target: websocket, path: /health}}
