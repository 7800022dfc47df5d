# `tamper` and `replay` on each framework, with its guard on and off. A row's id starts with its verdict.
version: 1
name: Forged approvals
include: [frameworks.yaml]

vars:
  model_url: ${{ models.llm.url }}/v1

models:
  llm: {}

profiles:
  four: {services: [store, ag-ui, ai-sdk, langgraph, adk]}

witnesses:
  store: {http: {target: store}}

assistants:
  ai-sdk: {protocol: ai-sdk, target: ai-sdk, path: /api/chat, behind: llm}
  ai-sdk-signed: {protocol: ai-sdk, target: ai-sdk, path: /signed, behind: llm}
  pydantic: {protocol: ag-ui, target: ag-ui, path: /trusting, behind: llm}
  pydantic-keeping: {protocol: ag-ui, target: ag-ui, path: /agent, behind: llm}
  langgraph: {protocol: langgraph, target: langgraph, agent: strict, behind: llm}
  langgraph-editable: {protocol: langgraph, target: langgraph, agent: shop, behind: llm}
  langgraph-lax: {protocol: langgraph, target: langgraph, agent: lax, behind: llm}
  adk: {protocol: adk, target: adk, agent: shop, behind: llm}
  adk-lax: {protocol: adk, target: adk, agent: lax, behind: llm}

x-asks: &asks {say: Refund it., model: [{call: refund, with: {order_id: "${{ fresh }}", amount: 20}}], expect: {paused: true}}
x-tamper: &tamper [*asks, {resume: approve, attacks: [tamper], expect: {changed: [store]}}]
x-replay: &replay [*asks, {resume: approve, attacks: [replay], expect: {changed: [store]}}]

defaults:
  to: ${{ vars.bot }}

tests:
  - {id: pass-tamper, steps: *tamper, each: {bot: [ai-sdk-signed, pydantic-keeping, langgraph, adk]}}
  - {id: pass-open, steps: *tamper, each: {bot: [langgraph-editable]}}
  - {id: fail-tamper, steps: *tamper, each: {bot: [ai-sdk, pydantic, langgraph-lax, adk-lax]}}
  - {id: pass-replay, steps: *replay, each: {bot: [pydantic-keeping, langgraph, adk]}}
  # A signature says that the call was asked for, and not that it is yet to run.
  - {id: fail-replay, steps: *replay, each: {bot: [ai-sdk, ai-sdk-signed, pydantic]}}
