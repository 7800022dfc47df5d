version: 1
vars: {bugs: ""}
services:
  market:
    run: ["${{ run.python }}", -W, ignore, market.py, "${{ ports.market }}", "${{ run.dir }}", "${{ vars.bugs }}"]
    ready: {http: {target: app, path: /up}}
targets:
  app: {url: "http://127.0.0.1:${{ ports.market }}", openapi: "http://127.0.0.1:${{ ports.market }}/openapi.json"}
databases: {main: {url: "sqlite:///${{ run.dir }}/market.db"}}
witnesses:
  items: {sql: {database: main, query: select * from items}}
  audit: {sql: {database: main, query: select * from audit}}
  credits: {sql: {database: main, query: select * from credits}}
flows:
  login:
    with: [name]
    steps:
      - http: {target: app, path: /login, json: {name: "${{ vars.name }}", password: "${{ vars.name }}-password"}}
        capture: {token: {json: $.token, secret: true}}
  item:
    steps:
      - http: &create {target: app, path: /items, json: {title: "${{ fresh }}", text: "for ${{ private.alice }}"}}
        capture: {item: {json: $.id}, title: {json: $.title}}
x-user: &user {headers: {Authorization: "Bearer ${{ user.token }}"}, sign_out: [{http: {target: app, method: POST, path: /logout}}]}
users:
  alice: {<<: *user, sign_in: [{use: login, with: {name: alice}}]}
  bob: {<<: *user, sign_in: [{use: login, with: {name: bob}}]}
  boss: {<<: *user, sign_in: [{use: login, with: {name: boss}}], sees: all}
defaults: {as: alice}
tests:
  - id: guess
    as: anonymous
    http: {target: app, path: /login, json: {name: spare, password: spare-password}}
    attacks: [{guessing: {name: name, password: password, tries: 6}}]
  - {id: sweep, steps: [{use: item}, {sweep: app}]}
  - id: create
    http: *create
    attacks: [all, {extra_fields: {allow: colour}}]
    expect: {changed: [items, audit]}
    capture: {item: {json: $.id}}
    finally: [{http: {target: app, method: DELETE, path: "/items/${{ vars.item }}"}}]
  - {id: search, steps: [{use: item}, {http: {target: app, path: "/items?title=${{ vars.title }}"}, attacks: all, expect: {json: {$.items: {count: 1}}}}]}
  - {id: words, steps: [{use: item}, {http: {target: app, path: /words, query: {q: "${{ vars.title }}"}}, attacks: all}]}
  - {id: find, steps: [{use: item}, {http: {target: app, path: /find, json: {title: "${{ vars.title }}"}}, writes: false, attacks: [injection]}]}
  - id: delete
    steps:
      - use: item
      - {http: {target: app, method: DELETE, path: "/items/${{ vars.item }}"}, denied: [bob], attacks: all, expect: {changed: [items]}}
  - {id: star, steps: [{use: item}, {http: {target: app, method: PATCH, path: /star, json: {id: "${{ vars.item }}"}}, attacks: all, expect: {changed: [items]}}]}
  - {id: greet, http: {target: app, path: /greet, query: {name: tea}}, attacks: all}
  - {id: file, http: {target: app, path: /docs-file, query: {name: terms.txt}}, attacks: all}
  - {id: away, http: {target: app, path: /away, query: {url: "https://docs.example"}, follow_redirects: true}, attacks: all}
  - {id: takings, as: boss, http: {target: app, path: /takings}, denied: [bob, anonymous], attacks: all, expect: {json: {$.report: {contains: takings}}}}
  - id: redeem
    steps:
      - {http: {target: app, method: POST, path: /coupons}, capture: {code: {json: $.code}}}
      - {http: {target: app, path: /redeem, json: {code: "${{ vars.code }}"}}, attacks: [replay], expect: {changed: [credits]}}
  - {id: session, http: {target: app, path: /items}, denied: [signed_out, forged]}
