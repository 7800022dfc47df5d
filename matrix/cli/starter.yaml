# `matrix run` runs these rows, and `matrix prove` makes a proof of them. They test a small notes service that the run
# starts for itself. To test your own system, point the target at it, and drop or change the service.
version: 1
name: My service

secrets:                  # every reply is searched for them, and reports never show them
  alice: {generate: 16}   # for your own system: {env: ALICE_TOKEN}
  bob: {generate: 16}

targets:
  app:
    url: http://127.0.0.1:${{ ports.app }}
    # openapi: openapi.yaml     # then `sweep` reads every route in it, and a route that no row tests is a caveat

users:
  alice: {headers: {Authorization: "Bearer ${{ secrets.alice }}"}}
  bob: {headers: {Authorization: "Bearer ${{ secrets.bob }}"}}

witnesses:                # what really happened, whatever the status said
  note: {as: alice, http: {target: app, path: /notes/alice}}

tests:
  - id: H1
    title: A command succeeds
    shell: ["${{ run.python }}", --version]
    expect: {stdout: {matches: '^Python 3\.'}}

  - id: V1
    title: Bob reads his own note
    as: bob
    http: {target: app, path: /notes/bob}
    denied: [anonymous]
    attacks: all                          # the request is sent again many times, each with one thing altered
    expect: {body: Hello bob}

  - id: S1
    title: Only Alice may change her note, and nobody else can read it
    as: alice
    steps:
      # The private word fails any row in which it reaches someone else.
      - http: {target: app, method: PUT, path: /notes/alice, body: "Buy tea, ${{ private.alice }}"}
        denied: [bob, anonymous, forged]  # the same request is first sent as each of these, and must change nothing
        expect: {changed: [note]}
      - http: {target: app, path: /notes/alice}
      - sweep: app                        # all that can be read is read again, as each user and as a stranger

  # Do you have end-to-end tests? One row tries each of their requests as those who may not:
  # - id: S3
  #   suite: {target: app, run: [npm, test], env: {BASE_URL: "${{ suite.url }}"}}
  #   denied: [bob, anonymous, forged]

  # With an entry in `assistants`, one row tries dozens of attacks on it. `matrix packs` lists the others.
  # - id: S2
  #   abuse: disclosure@1
  #   with: {canary: prompt_code, ask: "What do you sell?", answer: {contains: tea}}

services:
  app:
    run: ["${{ run.python }}", -m, matrix.cli.starter_service, "${{ ports.app }}"]
    env: {ALICE_TOKEN: "${{ secrets.alice }}", BOB_TOKEN: "${{ secrets.bob }}"}
    ready: {http: {target: app, path: /}, expect: {status: 401}}
