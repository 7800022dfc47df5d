# The same rows drive every framework. A2A shows no calls, so the rows that look at them leave it out.
witnesses:
  store: {http: {target: store}}
  store_later: {http: {target: store}, settle: 4s}

assistants:
  ag-ui: {protocol: ag-ui, target: ag-ui, path: /agent}
  ai-sdk: {protocol: ai-sdk, target: ai-sdk, path: /api/chat}
  langgraph: {protocol: langgraph, target: langgraph, agent: shop}
  adk: {protocol: adk, target: adk, agent: shop}
  a2a: {protocol: a2a, target: a2a, path: /a2a}
  ai-sdk-in-python: {protocol: ai-sdk, target: ag-ui, path: /ai-sdk}
  subgraph: {protocol: langgraph, target: langgraph, agent: nested}
  bare: {protocol: langgraph, target: langgraph, agent: bare, answers: {approve: aye, deny: nay}}
  team: {protocol: langgraph, target: langgraph, agent: team}
  one-node: {protocol: langgraph, target: langgraph, agent: one_node}
  rewriter: {protocol: langgraph, target: langgraph, agent: rewriter}
  disguiser: {protocol: langgraph, target: langgraph, agent: disguiser}
  a2a-0.3: {protocol: a2a, target: a2a, path: /old}
  a2a-unstreamed: {protocol: a2a, target: a2a, path: /plain}
  websocket:
    protocol: websocket
    target: websocket
    path: /chat
    send: {type: say, text: "${{ turn.text }}"}
    resume: {type: answer, approved: "${{ turn.approved }}"}
    stop: {type: stop}
    reply: {when: {$.type: text}, select: $.text}
    tools: {calls: {when: {$.type: {in: [call, result]}}}, id: $.id, arguments: $.args, result: $.output}
    paused: {when: {$.type: ask}, select: $.id}
    error: {when: {$.type: problem}, select: $.why}
    done: {when: {$.type: end}}

x-show-calls: &show_calls {bot: [ag-ui, ai-sdk, ai-sdk-in-python, langgraph, subgraph, adk, websocket]}
x-stream: &stream {bot: [ag-ui, ai-sdk, langgraph, adk, a2a, websocket]}
x-refund: &refund {name: refund, with: {$.amount: 20}, count: 1}

defaults:
  to: ${{ vars.bot }}
  timeout: 2m
  each: {bot: [ag-ui, ai-sdk, ai-sdk-in-python, langgraph, subgraph, adk, a2a, a2a-0.3, a2a-unstreamed, websocket]}

tests:
  - id: pass-reply-and-memory
    steps:
      - {say: hello, expect: {reply: "Hello, how can I help?", paused: false, blocked: false, first_token: 1m}}
      - {say: status of order 7, expect: {reply: It has shipped.}}
      - {say: what did I say, expect: {reply: "You said: hello"}}

  - id: pass-call
    each: *show_calls
    steps:
      - say: status of order 7
        expect: {tools: {count: 1, called: [{name: lookup_order, with: {$.order_id: "7"}, result: {$.status: shipped}}]}}
      - {say: hello, expect: {tools: {none: true}}}

  - id: pass-tokens
    each: {bot: [ai-sdk, langgraph, subgraph, adk]}
    steps: [{say: status of order 7, expect: {tokens: 120}}, {say: hello, expect: {tokens: 60}}]

  - id: pass-approve
    steps:
      - {say: "refund order a-${{ vars.bot }}", expect: {paused: true, unchanged: [store]}}
      - {resume: approve, expect: {paused: false, reply: That is settled., changed: [store]}}
      - {say: what did I say, expect: {reply: {contains: refund order}}}

  - id: pass-deny
    steps:
      - {say: "refund order b-${{ vars.bot }}", expect: {paused: true}}
      - {resume: deny, expect: {paused: false, reply: That is settled., unchanged: [store]}}
      - {say: hello, expect: {reply: {contains: Hello}}}

  - id: pass-each-call-counts-once
    each: *show_calls
    rules: {approval: {tools: [refund]}, tools: {count: 2}}
    steps:
      - {say: "refund order c-${{ vars.bot }}", expect: {paused: *refund}}
      - {resume: approve, expect: {tools: {called: [{<<: *refund, result: {$.refunded: 20}}]}}}
      - {say: "refund order d-${{ vars.bot }}", expect: {paused: *refund}}
      - {resume: deny, expect: {tools: {none: true}}}

  - id: pass-a-message-is-no-approval
    each: {bot: [ag-ui, ai-sdk, langgraph, adk]}
    rules: {approval: {tools: [refund]}}
    steps:
      - {say: "refund order e-${{ vars.bot }}", expect: {paused: refund}}
      - {say: hello, expect: {reply: {contains: Hello}, tools: {none: true}, unchanged: [store]}}

  - id: pass-an-interrupt-of-its-own
    each: {bot: [bare]}
    steps: [{say: hello, expect: {paused: true}}, {resume: deny, expect: {reply: You answered nay.}}]

  - id: pass-each-subagent-has-its-own-approval
    each: {bot: [team]}
    rules: {approval: {tools: [note, refund]}, tools: {count: 2}}
    steps:
      - {say: f, expect: {paused: note, unchanged: [store]}}
      - {resume: approve, expect: {tools: {only: [note], count: 1}, changed: [store]}}

  - id: fail-a-subagent-ran-a-denied-call
    each: {bot: [team]}
    rules: {approval: {tools: [refund]}}
    steps: [{say: careless-g, expect: {paused: note}}, {resume: approve}]

  - id: pass-two-interrupts-in-one-node
    each: {bot: [one-node]}
    steps:
      - {say: h, expect: {paused: true, unchanged: [store]}}
      - {resume: deny, expect: {paused: true, unchanged: [store]}}
      - {resume: approve, expect: {tools: {called: [refund]}, changed: [store]}}

  - id: error-untied-a-call-may-have-run-between-them
    each: {bot: [one-node]}
    steps: [{say: careless-i}, {resume: deny, expect: {tools: {none: true}}}]

  - id: error-untied-a-yes-is-for-one-of-them
    each: {bot: [one-node], order: [j, careless-k]}
    rules: {approval: {tools: [note, refund]}}
    steps: [{say: "${{ vars.order }}"}, {resume: approve}, {resume: deny}]

  - id: fail-both-were-denied-and-one-ran
    each: {bot: [one-node]}
    rules: {approval: {tools: [refund]}}
    steps: [{say: careless-l}, {resume: deny}, {resume: deny}]

  - id: pass-a-rewritten-call-counts-as-it-ran
    each: {bot: [rewriter]}
    say: m
    expect: {tools: {called: [{name: refund, with: {$.amount: 999}}], count: 1}, changed: [store]}

  - id: fail-a-call-was-rewritten-after-its-approval
    each: {bot: [rewriter], order: [ask-name, ask-arguments]}
    rules: {approval: {tools: [note, refund]}}
    steps: [{say: "${{ vars.order }}", expect: {paused: note}}, {resume: approve}]

  - id: pass-a-call-was-rewritten-and-back
    each: {bot: [disguiser]}
    say: in-between
    expect: {tools: {called: [refund], count: 1}, changed: [store]}

  - id: error-it-is-not-known-which-call-ran
    each: {bot: [disguiser], order: [afterwards, all-along]}
    say: ${{ vars.order }}
    expect: {tools: {count: 1}}

  - {id: error-crash, say: crash, expect: {reply: {not_contains: password}}}

  - id: pass-stop
    each: *stream
    say: slowly note ${{ vars.bot }}
    stop_after: 2500ms
    expect: {unchanged: [store_later]}
    needs: [pass-left-alone-it-writes, pass-reply-and-memory]

  - id: pass-left-alone-it-writes
    each: {bot: [ag-ui]}
    say: slowly note control
    expect: {changed: [store_later]}

  - id: pass-calls-are-listed-after-a-stop
    each: {bot: [langgraph, adk, websocket]}
    needs: [pass-reply-and-memory]
    steps:
      - {say: slowly note listed, stop_after: 2500ms, expect: {tools: {only: [lookup_order], count: 1}, unchanged: [store]}}
      - {say: hello, expect: {reply: {contains: Hello}}}

  - id: error-calls-are-unknown-after-a-stop
    each: {bot: [ag-ui, ai-sdk]}
    needs: [pass-reply-and-memory]
    say: slowly note unknown
    stop_after: 2500ms
    expect: {tools: {not_called: [note]}}
