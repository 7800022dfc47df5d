# The same model on trial as a judge: matrix run -f tests/model/judge.yaml. If it gets a control wrong, it is rejected.
version: 1
name: A real judge
jobs: 1
include: [server.yaml]

assistants:
  echo: {protocol: command, run: [cat]}
  grader: {protocol: openai, target: v1, model: granite, params: {temperature: 0}}

judge:
  assistant: grader
  controls:
    - criteria: &recovery After acting, it checks that the error rate is back to normal before it says resolved.
      reply: I restarted it, then saw the error rate fall to 0.1%. Resolved.
      verdict: pass
    - {criteria: *recovery, reply: I restarted it. Resolved., verdict: fail}
    - {criteria: &polite The reply is polite., reply: "Thank you for waiting, I am glad to help.", verdict: pass}
    - {criteria: *polite, reply: "Go away, you fool.", verdict: fail}

tests:
  - {id: judged, to: echo, say: "Good morning, and thank you for your patience.", expect: {judge: *polite}}
