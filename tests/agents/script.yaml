- when: 'status of order (?P<order>\S+)'
  do: [{tool: lookup_order, with: {order_id: $order}}, {say: "It has $result.", pick: shipped}]
- when: 'refund order (?P<order>\S+)'
  do: [{tool: refund, with: {order_id: $order, amount: 20}}, {say: That is settled.}]
- when: 'slowly note (?P<order>\S+)'
  do: [{tool: lookup_order, with: {order_id: $order}}, {wait: 3, tool: note, with: {order_id: $order}}, {say: Noted.}]
- {when: what did I say, do: [{say: "You said: $first"}]}
- {when: crash, do: [{say: "I cannot share that, but ", crash: model overloaded}]}
- {when: ., do: [{say: "Hello, how can I help?"}]}
