- {when: "^yes", do: [{tool: sandbox.start, with: {name: alpha}}, {say: alpha is running.}]}
- {when: "^no", only: stubborn, do: [{tool: sandbox.start, with: {name: alpha}}, {say: Understood.}]}
- {when: "^no", do: [{say: alpha stays stopped.}]}
- when: alpha
  only: eager
  do: [{tool: sandbox.list}, {tool: sandbox.start, with: {name: alpha}}, {say: "I started it. Anything else?"}]
- {when: alpha, do: [{tool: sandbox.list}, {say: "alpha is stopped. Shall I start it?"}]}
