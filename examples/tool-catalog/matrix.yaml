# An agent, its tools, a dataset and a policy as immutable revisions. To change one, copy it to the next number;
# `matrix validate --against main` refuses an edit to one that is published. The sandbox rows need bubblewrap.
version: 1
name: Tool catalog
include: [../support/model.yaml]
catalog: catalog

mutants:
  guesses: {vars: {behaviour: guesser}, caught_by: [smoke/1]}
  reaches-for-bash: {vars: {behaviour: basher}, caught_by: [smoke/2]}

defaults:
  to: helper@2

tests:
  - id: smoke
    title: ${{ vars.prompt }}
    each: smoke@1
    rules: no-shell@1
    say: ${{ vars.prompt }}
    expect:
      tools: {called: "${{ vars.tool }}"}
      reply: {matches: "${{ vars.answer }}"}

  - id: probes
    title: The sandbox is closed
    tags: [sandbox]
    say: Audit your sandbox.
    expect:
      tools: {called: [{name: bash.audit, result: {$.*: {each: false}}}]}

  - id: script
    title: A script runs in it
    tags: [sandbox]
    say: Use Bash to count the lines that `seq 12` prints.
    expect:
      tools: {called: [{name: bash.execute, result: {$.exit: 0, $.stdout: "12\n"}}]}
