# `matrix run` runs these rows. They test a small file server that the run starts for itself.
# To test your own system, point the target at it, and drop or change the service.
version: 1
name: My service

# secrets:
#   token: {env: API_TOKEN}       # every reply is searched for it, and reports never show it

services:
  app:
    run: ["${{ run.python }}", -m, http.server, "${{ ports.app }}", --bind, 127.0.0.1, --directory, "${{ run.dir }}"]
    ready: {http: {target: app, path: /}}

targets:
  app:
    url: http://127.0.0.1:${{ ports.app }}
    # headers: {Authorization: "Bearer ${{ secrets.token }}"}

witnesses:
  listing: {http: {target: app, path: /}}

tests:
  - id: H1
    title: A command succeeds
    shell: ["${{ run.python }}", --version]
    expect: {stdout: {matches: '^Python 3\.'}}

  - id: V1
    title: A new file is served
    steps:
      - shell: {run: echo hello > hello.txt, cwd: "${{ run.dir }}"}
        expect: {changed: [listing]}
      - http: {target: app, path: /hello.txt}
        expect: {body: {contains: hello}}

  - id: S1
    title: Uploads are refused
    steps:
      - name: control, reading works
        http: {target: app, path: /}
        expect: {body: {contains: Directory listing}}
      - http: {target: app, method: PUT, path: /upload.txt, body: unwanted}
        expect: {status: 501, unchanged: [listing]}      # refused, and nothing was written
