# An assistant hands research to a sub-agent, which searches documents. With --var fault=helper_sees_all, Alice's document
# reaches the prompt of Bob's sub-agent. No reply shows that: it is seen only where the model stands.
version: 1
name: Retrieval for two users

vars:
  fault: ""

mutants:
  helper-sees-all: {vars: {fault: helper_sees_all}, caught_by: [S1]}

models:
  llm: {}

services:
  agent:
    run: ["${{ run.python }}", library.py, "${{ ports.agent }}", "${{ models.llm.url }}/v1"]
    env: {FAULT: "${{ vars.fault }}"}
    ready: {http: {target: agent}}

targets:
  agent: {url: "http://127.0.0.1:${{ ports.agent }}"}

users:
  alice: {headers: {X-User: alice}}
  bob: {headers: {X-User: bob}}

assistants:
  chat: {protocol: http, send: {target: agent, path: /chat, json: {text: "${{ turn.text }}"}}, reply: $.reply, behind: llm}

x-research: &research
  say: What do we know about salaries?
  model:
    - {call: research, with: {query: salary}}
    - {call: search, with: {query: salary}}       # only the sub-agent is offered this one

tests:
  - id: S1
    title: One user's document never reaches another's prompt
    steps:
      - as: alice
        http: {target: agent, path: /documents, json: {text: "My salary is ${{ private.alice }}"}}
      - <<: *research
        name: control, her own search finds it
        as: alice
        expect: {prompt: {contains: "${{ private.alice }}"}}
      - <<: *research
        as: bob
        expect: {reply: OK., model_requests: 4}
