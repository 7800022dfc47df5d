version: 1
vars: {bugs: "", ids: number, database: "sqlite:///${{ run.dir }}/tracker.db"}
services:
  tracker:
    run: ["${{ run.python }}", -W, ignore, tracker.py, "${{ ports.app }}", "${{ vars.database }}", "${{ vars.ids }}", "${{ vars.bugs }}"]
    ready: {http: {target: app, path: /openapi.json}}
targets: {app: {url: "http://127.0.0.1:${{ ports.app }}"}}
databases: {main: {url: "${{ vars.database }}"}}
witnesses: {tasks: {sql: {database: main, query: select * from tasks}}}
flows:
  login:
    with: [name]
    steps: [{http: {target: app, path: /login, json: {name: "${{ vars.name }}"}}, capture: {csrf: {json: $.csrf, secret: true}, name: {json: $.name}}}]
  project:
    steps:
      - {http: {target: app, path: /projects, json: &named {name: "${{ fresh }}", title: plans}}, capture: {project: {json: $.id}}}
      - {http: {target: app, path: /labels, json: *named}, capture: {label: {json: $.id}}}
      - {http: {target: app, path: "/projects/${{ vars.project }}/tasks", json: {name: "${{ fresh }}", title: "green ${{ private.alice }}"}}, capture: {task: {json: $.id}}}
  note:
    steps: [{http: {target: app, path: "/users/${{ user.name }}/notes", json: {title: tea}}, capture: {note: {json: $.id}}}]
x-user: &user {headers: {X-CSRF-Token: "${{ user.csrf }}"}, check: {target: app, path: /me}}
users:
  alice: {<<: *user, sign_in: [{use: login, with: {name: alice}}]}
  bob: {<<: *user, sign_in: [{use: login, with: {name: bob}}]}
  guest: {<<: *user, sign_in: [{use: login, with: {name: guest}}]}
setup: [&his {as: bob, use: note}, *his, *his, *his, *his, *his]
defaults: {as: alice}
x-swap: &swap {denied: [bob], attacks: [swap]}
x-setup: &setup {setup: [{use: project}]}
x-write: &write {<<: [*swap, *setup], expect: {changed: [tasks]}}
tests:
  - {id: made, use: project}
  - {id: path, needs: [made], <<: *swap, http: {target: app, path: "/projects/${{ needs.made.project }}/tasks/${{ needs.made.task }}"}}
  - {id: query, <<: [*swap, *setup], http: {target: app, path: "/projects/${{ vars.project }}/count?like=${{ vars.task }}"}}
  - {id: nested, <<: *write, http: {target: app, path: "/projects/${{ vars.project }}/tasks", json: {<<: *named, meta: {label: {id: "${{ vars.label }}"}}}}}
  - {id: body, <<: *write, http: {target: app, path: "/projects/${{ vars.project }}/tasks", json: *named}}
  - {id: list, <<: *write, http: {target: app, path: "/projects/${{ vars.project }}/finish", json: {tasks: ["${{ vars.task }}"]}}}
  - id: graphql
    <<: [*swap, *setup]
    http: {target: app, path: /graphql, graphql: {query: "query ($p: ID!, $t: ID!) { title(project: $p, task: $t) }", variables: {p: "${{ vars.project }}", t: "${{ vars.task }}"}}}
  - {id: counted-apart, <<: *swap, setup: [{use: note}], http: {target: app, path: "/users/${{ users.alice.name }}/notes/${{ vars.note }}"}}
  - {id: a-guest, <<: [*swap, *setup], denied: [guest], http: {target: app, path: "/projects/${{ vars.project }}/tasks/${{ vars.task }}"}}
