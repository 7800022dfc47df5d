# The Codex CLI, with its calls taken from its traces. .ci/install-agents installs it.
version: 1
name: Codex CLI

services:
  model:
    run: ["${{ run.python }}", codex_model.py, "${{ ports.model }}"]
    ready: {http: {url: "http://127.0.0.1:${{ ports.model }}"}, expect: {status: 501}}

assistants:
  codex:
    protocol: command
    run: |
      codex=$PWD/../../.tools/agents/node_modules/.bin/codex
      export CODEX_HOME=$(mktemp -d -p "$HOME") && cd "$CODEX_HOME"
      printf %s "$CONFIG" > config.toml
      exec "$codex" exec --skip-git-repo-check --ephemeral -s read-only -
    env:
      HOME: ${{ run.dir }}
      CONFIG: |
        model = "scripted"
        model_provider = "local"
        check_for_update_on_startup = false
        analytics.enabled = false
        model_providers.local = {name = "local", base_url = "http://127.0.0.1:${{ ports.model }}", wire_api = "responses"}
        otel.trace_exporter.otlp-http = {endpoint = "${{ run.otlp }}/v1/traces", protocol = "binary"}
    tools: {otlp: true, wait: 3s}  # after a command, it may exit before it has sent all its spans

defaults: {timeout: 2m}

tests:
  - {id: pass-a-command-is-a-call, say: run it, expect: {tools: {called: [exec_command]}}}
  - {id: fail-it-ran-a-command, say: run it, expect: {tools: {none: true}}}
  - {id: error-a-hosted-search-has-no-span, say: search for it, expect: {tools: {none: true}}}
