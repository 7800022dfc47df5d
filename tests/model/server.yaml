# The small real model that .ci/install-model downloads, behind llama.cpp.
targets:
  root: {url: "http://127.0.0.1:${{ ports.llama }}", timeout: 2m}
  v1: {url: "http://127.0.0.1:${{ ports.llama }}/v1", timeout: 2m}

services:
  llama:
    run: [../../.tools/llama/bin/llama-server, --jinja, --model, ../../.tools/model/granite-4.0-350m.gguf,
          --ctx-size, "8192", --parallel, "1", --port, "${{ ports.llama }}"]
    ready: {http: {target: root, path: /health}}
    timeout: 2m
