# The model behind the examples. By default it is a stand-in that plays the example's script.yaml.
# For a real one: --var model_url=http://127.0.0.1:8000/v1 --var model=NAME.

vars:
  behaviour: careful
  model: scripted
  model_url: http://127.0.0.1:${{ ports.model }}

targets:
  model:
    url: ${{ vars.model_url }}
    timeout: 2m

services:
  model:
    run: ["${{ run.python }}", ../support/scripted_model.py, "${{ ports.model }}", script.yaml, "${{ vars.behaviour }}"]
    ready: {http: {url: "http://127.0.0.1:${{ ports.model }}"}}
