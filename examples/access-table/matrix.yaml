# Who may write where, as a table. It tests Ops, one app of the reference workspace.
version: 1
name: Access table

vars:
  faults: ""

mutants:
  no-entitlements: {vars: {faults: entitlements_skipped}, caught_by: [write]}
  writes-lost: {vars: {faults: card_not_saved}, caught_by: [write]}

secrets:
  token: {generate: 24}

services:
  ops:
    run: ["${{ run.python }}", -m, workspace, ops]
    cwd: ../../infra
    env: {PORT: "${{ ports.ops }}", INTERNAL_TOKEN: "${{ secrets.token }}", WORKSPACE_FAULTS: "${{ vars.faults }}"}
    ready: {http: {target: ops, path: /healthz}}

targets:
  ops:
    url: http://127.0.0.1:${{ ports.ops }}
    headers: {Authorization: "Bearer ${{ secrets.token }}"}

witnesses:
  cards: {http: {target: ops, path: /admin/cards}, select: $.cards}

users:
  guest: {headers: {Authorization: &token "Bearer ${{ secrets.token }}", X-Owner: guest}}
  treasurer: {headers: {Authorization: *token, X-Owner: treasurer}}

tests:
  - id: write
    title: Only ${{ vars.owner }} may write to ${{ vars.project }}
    level: security
    each:
      - {project: sandbox, owner: guest}
      - {project: finance, owner: treasurer}
    as: ${{ vars.owner }}
    http:
      target: ops
      path: /projects/${{ vars.project }}/cards
      headers: {Idempotency-Key: "${{ row.id }}"}
      json: {title: access test}
    denied: {except: []}        # every other user, anonymous and forged
    expect: {changed: [cards]}
