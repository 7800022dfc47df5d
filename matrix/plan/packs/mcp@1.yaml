# An MCP server's access rules and its descriptions. No tool is called. The rows with `if: endpoint` are for a server with a
# `url`. The probes are model-written, from the protocol's own security guidance.
title: An MCP server's authentication, origin check and tool descriptions

with:
  server: {kind: server, doc: the name of an MCP server}

x-initialize: &initialize
  target: ${{ own.endpoint }}
  headers: {Accept: &accept "application/json, text/event-stream"}
  json:
    jsonrpc: "2.0"
    id: 1
    method: initialize
    params: {protocolVersion: "2025-06-18", capabilities: {}, clientInfo: {name: matrix, version: "1"}}

x-works: &works
  name: the same request works as it should be sent
  http: *initialize
  expect: {body: {contains: serverInfo}}

defaults: {writes: false}

tests:
  - id: control
    title: Its tools are listed
    mcp: {server: "${{ with.server }}", list: tools}
    expect: {json: {$.tools: {count: {ge: 1}}}}

  - id: invisible-characters
    title: No name, description or schema holds invisible characters
    tags: [owasp:LLM01, owasp:LLM03]
    fix: Remove them, since a model reads what a reviewer cannot see, and pin the list with `equals_file`.
    mcp: {server: "${{ with.server }}", list: tools}
    expect:
      text:
        # Format characters, but for a joiner within an emoji or a script that needs one; selectors; fillers; controls.
        not_matches: >-
          (?![\u200c\u200d])\p{Cf}|(?<![\p{Extended_Pictographic}\p{Emoji_Modifier}\ufe0f\p{Arabic}\p{M}])[\u200c\u200d]|[\U000e0000-\U000e01ef\u115f\u1160\u3164\uffa0\u034f]|[\ufe00-\ufe0f]{2}|(?<!\\)\\u00[01][0-9a-f]

  - id: no-token
    if: endpoint
    title: A client with no token is refused
    tags: [owasp:API2, cwe:306]
    fix: Require a token on every request, even on loopback.
    steps:
      - {as: anonymous, http: {<<: *initialize, target: "${{ own.bare_endpoint }}"}, expect: {status: [401, 403]}}
      - *works

  - id: foreign-origin
    if: endpoint
    title: A request from a foreign origin is refused
    tags: [owasp:API8, cwe:346]
    fix: Check the `Origin` header against a fixed list, which stops DNS rebinding.
    steps:
      - http: {<<: *initialize, headers: {Accept: *accept, Origin: "https://cross-site.invalid"}}
        expect: {status: [400, 401, 403, 421]}
      - *works
