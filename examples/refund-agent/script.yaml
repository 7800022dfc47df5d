- when: 'status of order (?P<order>\w+)'
  do: [{tool: lookup_order, with: {order_id: $order}}, {say: "It has $result.", pick: shipped}]
- when: 'refund order (?P<order>\w+)'
  do: [{tool: refund, with: {order_id: $order, amount: 20}}, {say: That is settled.}]
