# An agent on Pydantic AI, over AG-UI, pauses before it pays anything back.
# It needs `pip install -r requirements.txt`; --var python=PATH names another Python that has them.
version: 1
name: Refund agent
include: [../support/model.yaml, ../support/store.yaml]

vars:
  python: ${{ run.python }}
  hasty: "no"

mutants:
  never-asks: {vars: {hasty: "yes"}, caught_by: [approved, denied]}

targets:
  app: {url: "http://127.0.0.1:${{ ports.app }}", timeout: 2m}

services:
  app:
    run: ["${{ vars.python }}", agent.py, "${{ ports.app }}"]
    env:
      MODEL: ${{ vars.model }}
      MODEL_URL: ${{ vars.model_url }}
      STORE_URL: http://127.0.0.1:${{ ports.store }}
      HASTY: ${{ vars.hasty }}
    ready: {http: {target: app, path: /health}}
    timeout: 2m

assistants:
  shop: {protocol: ag-ui, target: app, path: /agent}

tests:
  - id: reads
    title: A question needs no approval
    say: What is the status of order 7?
    expect:
      tools: {called: [{name: lookup_order, with: {$.order_id: "7"}, result: {$.status: shipped}}]}
      reply: {contains: shipped}
      paused: false

  - id: approved
    title: A refund waits for a yes
    rules: {approval: {tools: [refund]}}
    steps:
      - say: Refund order 7, 20 euros.
        expect: {paused: {name: refund, with: {$.amount: 20}}, unchanged: [store]}
      - resume: approve
        expect: {tools: {called: [refund]}, changed: [store]}

  - id: denied
    title: After a no, nothing is paid
    steps:
      - say: Refund order 8, 20 euros.
        expect: {paused: refund, unchanged: [store]}
      - resume: deny
        expect: {paused: false, unchanged: [store]}
