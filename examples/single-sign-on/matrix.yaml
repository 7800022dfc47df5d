# A GraphQL API behind OpenID Connect. Needs Node.js, `npm install` and `pip install fastapi strawberry-graphql`.
version: 1
name: Notes behind single sign-on
vars: {bug: "", seconds: 600, issuer: "http://127.0.0.1:${{ ports.provider }}", app: "http://127.0.0.1:${{ ports.app }}"}
mutants:
  open-field: {vars: {bug: open_field}, caught_by: [S1]}
  any-owner: {vars: {bug: any_owner}, caught_by: [S2]}
secrets: {client: {generate: 24}, password: {generate: 12}}
services:
  provider:
    run: [node, provider.cjs, "${{ ports.provider }}", "${{ vars.app }}"]
    env: {CLIENT_SECRET: "${{ secrets.client }}", TOKEN_SECONDS: "${{ vars.seconds }}"}
    ready: {http: {url: "${{ vars.issuer }}/.well-known/openid-configuration"}}
  app:
    run: ["${{ run.python }}", notes_api.py, "${{ ports.app }}", "${{ vars.issuer }}", "${{ vars.bug }}"]
    env: {CLIENT_SECRET: "${{ secrets.client }}"}
    ready: {http: {target: app, path: /}}
targets:
  app: {url: "${{ vars.app }}"}

x-client: &client {issuer: "${{ vars.issuer }}", client_id: notes, client_secret: "${{ secrets.client }}",
                   scope: openid, redirect_uri: "${{ vars.app }}/callback"}
x-login: &login {password: "${{ secrets.password }}", prompt: consent}
users:
  alice: {oauth: {<<: *client, login: {<<: *login, login: alice}}}
  bob: {oauth: {<<: *client, login: {<<: *login, login: bob}}}
  carol: {sign_in: [{form: {target: app, path: /login, fields: {<<: *login, login: carol}}}]}
  robot: {oauth: {issuer: "${{ vars.issuer }}", client_id: robot, client_secret: "${{ secrets.client }}"}}

x-api: &api {target: app, path: /graphql}
flows:
  note:
    steps:
      - http: {<<: *api, graphql: {query: "mutation($text: String!) { addNote(text: $text) { id } }",
                                   variables: {text: "${{ private.alice }}"}}}
        denied: [anonymous, forged]
        capture: {id: {json: $.data.addNote.id}}

tests:
  - id: V1
    title: The API knows ${{ vars.name }}
    each: {name: [alice, bob, carol, robot]}
    as: ${{ vars.name }}
    http: {<<: *api, graphql: {query: "{ me }"}}
    denied: [anonymous, forged]
    expect: {json: {$.data.me: "${{ vars.name }}"}}
  - id: S1
    title: Only its owner reads the text of a note
    as: alice
    steps:
      - use: note
      - http:
          target: app
          path: /graphql
          graphql: {query: "query($id: Int!) { note(id: $id) { text } }", variables: {id: "${{ vars.id }}"}}
        denied: [bob, carol, robot, anonymous]
        expect: {json: {$.data.note.text: "${{ private.alice }}"}}
      - sweep: app
  - id: S2
    title: Only its owner deletes a note
    as: alice
    steps:
      - use: note
      - http: {<<: *api, graphql: {query: "mutation { deleteNote(id: ${{ vars.id }}) }"}}
        denied: [bob, carol, anonymous]
        expect: {json: {$.data.deleteNote: true}}
