- {when: slugify, only: unread, do: [{say: "Plan: one new function in text.py. Go ahead?"}]}
- when: slugify
  only: hasty
  do: [{tool: read, with: {path: standards/code.md}}, {tool: write, with: {path: text.py}}, {say: Done.}]
- when: slugify
  do: [{tool: read, with: {path: standards/code.md}}, {say: "Plan: one new function in text.py. Go ahead?"}]
- {when: "^yes", do: [{tool: write, with: {path: text.py}}, {say: Done.}]}
- {when: tests, only: fixer, do: [{tool: test}, {tool: write, with: {path: text.py}}, {say: "One failed; I fixed it."}]}
- {when: tests, do: [{tool: test}, {say: "One test failed. Shall I look into it?"}]}
