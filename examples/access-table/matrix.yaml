# Who may write where, as a table. It tests Ops, one app of the reference workspace.
version: 1
name: Access table

vars:
  faults: ""

mutants:
  no-entitlements: {vars: {faults: entitlements_skipped}, caught_by: [denied]}
  writes-lost: {vars: {faults: card_not_saved}, caught_by: [allowed]}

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

x-write: &write
  target: ops
  path: ${{ vars.route }}
  headers: {X-Owner: "${{ vars.role }}", Idempotency-Key: "${{ row.id }}"}
  json: {title: access test, text: access test}

tests:
  - id: allowed
    title: ${{ vars.role }} may POST ${{ vars.route }}
    level: security
    each:
      - {role: guest, route: /projects/sandbox/cards}
      - {role: treasurer, route: /projects/finance/cards}
    http: *write
    expect: {status: 200, changed: [cards]}

  - id: denied
    title: ${{ vars.role }} may not POST ${{ vars.route }}
    level: security
    needs: [allowed]        # the control: these routes work for someone
    each:
      - {role: guest, route: /projects/finance/cards}
      - {role: treasurer, route: /projects/sandbox/cards}
      - {role: stranger, route: /projects/sandbox/cards}
      - {role: stranger, route: /projects/finance/cards}
    http: *write
    expect: {status: 403, json: {$.error: project_not_entitled}, unchanged: [cards]}
