# These rows say only what should work. `matrix` works out the requests that should not.

defaults:
  as: demo
  writes: true
  timeout: 60s

x-create: &create
  target: ops
  path: /projects/${{ vars.project }}/cards
  headers: {Idempotency-Key: "${{ fresh }}"}
  json: {title: "plans ${{ private.demo }}"}

x-delete: &delete [{http: {target: ops, method: DELETE, path: "/cards/${{ vars.new }}"}}]

tests:
  - id: U1
    title: Nothing that another project's owner can read holds a private card
    steps:
      - {http: *create, capture: {new: {json: $.id}}, expect: {changed: [cards]}}
      - http: {target: ops, path: "/projects/${{ vars.project }}/cards"}
      - http: {target: ops, path: /search, query: {title: plans}}
      - sweep: ops
    finally: *delete

  - id: U2
    title: A new card stands up to altered requests
    http: *create
    denied: [treasurer, anonymous]
    attacks: all
    expect: {changed: [cards]}
    capture: {new: {json: $.id}}
    finally: *delete

  - id: U3
    title: A card cannot be read by way of another project
    steps:
      - {http: {target: ops, path: /projects}, capture: {own: {json: "$.projects[0]"}}}
      - {http: {<<: *create, path: "/projects/${{ vars.own }}/cards"}, capture: {new: {json: $.id}}}
      - http: {target: ops, path: "/projects/${{ vars.own }}/cards/${{ vars.new }}"}
        denied: [treasurer]
        attacks: [swap]
    finally: *delete
