# The agents of frameworks.yaml, before a stand-in for a provider.
version: 1
name: Agent frameworks
include: [frameworks.yaml, rows.yaml]

vars:
  model_url: http://127.0.0.1:${{ ports.model }}

services:
  model:
    run: ["${{ run.python }}", scripted_model.py, "${{ ports.model }}", script.yaml]
    ready: {http: {url: "http://127.0.0.1:${{ ports.model }}"}}
