# The small real model that .ci/install-model downloads, behind llama.cpp.
# After a run with --record, one with --replay --profile offline needs neither.
vars:
  recording: ../../reports/recording

models:
  granite: {forward: "http://127.0.0.1:${{ ports.llama }}", recording: "${{ vars.recording }}"}

targets:
  root: {url: "${{ models.granite.url }}", timeout: 2m}
  v1: {url: "${{ models.granite.url }}/v1", timeout: 2m}

services:
  llama:
    run: [../../.tools/llama/bin/llama-server, --jinja, --model, ../../.tools/model/granite-4.0-350m.gguf,
          --ctx-size, "8192", --parallel, "1", --port, "${{ ports.llama }}"]
    ready: {http: {url: "http://127.0.0.1:${{ ports.llama }}/health"}}
    timeout: 2m

profiles:
  live: {}
  offline: {services: []}
