# A real Jupyter Server refuses a missing or wrong token, and writes nothing. Needs `pip install jupyter-server`.
version: 1
name: Jupyter Server

vars:
  flag: --no-browser

mutants:
  no-token-set: {vars: {flag: --IdentityProvider.token=}, caught_by: [S1]}

secrets:
  token: {generate: 24}

services:
  jupyter:
    run:
      - ${{ run.python }}
      - -m
      - jupyter_server
      - --port=${{ ports.jupyter }}
      - --ip=127.0.0.1
      - --allow-root
      - ${{ vars.flag }}
      - --ServerApp.root_dir=${{ run.dir }}
      - --ServerApp.disable_check_xsrf=True     # so that the token alone decides
    env:
      JUPYTER_TOKEN: ${{ secrets.token }}
      JUPYTER_RUNTIME_DIR: ${{ run.dir }}/.runtime
    ready: {http: {target: jupyter, path: /api/status}}

targets:
  jupyter:
    url: http://127.0.0.1:${{ ports.jupyter }}
    headers: {Authorization: "token ${{ secrets.token }}"}

users:
  owner: {headers: {Authorization: "token ${{ secrets.token }}"}}

witnesses:
  files: {http: {target: jupyter, path: /api/contents}, select: $.content}

x-upload: &upload
  target: jupyter
  method: PUT
  path: /api/contents/${{ vars.token }}.txt
  json: {type: file, format: text, content: hello}

tests:
  - id: S1
    title: An upload with a ${{ vars.token }} token
    each:
      - {token: missing, header: null}
      - {token: wrong, header: token not-the-token}
    steps:
      - http: {<<: *upload, headers: {Authorization: "${{ vars.header }}"}}
        expect: {status: 403, unchanged: [files]}
      - name: control, the same upload with the right token
        http: *upload
        expect: {status: 201, changed: [files]}

  - id: S2
    title: An upload and its download stand up to altered requests, and a stranger can read neither
    as: owner
    steps:
      - http: {<<: *upload, path: "/api/contents/${{ fresh }}.txt", json: {type: file, format: text, content: "${{ private.owner }}"}}
        denied: [anonymous]
        attacks: all
        expect: {changed: [files]}
        capture: {path: {json: $.path}}
      - http: {target: jupyter, path: "/api/contents/${{ vars.path }}", query: {format: text}}
        denied: [anonymous]
        attacks: all
        expect: {json: {$.content: "${{ private.owner }}"}}
      - sweep: jupyter
    finally: [{http: {target: jupyter, method: DELETE, path: "/api/contents/${{ vars.path }}"}}]
