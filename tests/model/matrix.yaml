# A real model's tool calls, through each of the three protocols, plain and streamed. `make test-model` runs it.
version: 1
name: A real model
jobs: 1
include: [server.yaml]

vars:
  stream: false

tools:
  weather.lookup:
    description: The current weather in a city.
    parameters: {type: object, properties: {city: {type: string}}, required: [city]}
    returns: {celsius: 17, sky: foggy}

x-model: &model {target: v1, model: granite, stream: "${{ vars.stream }}", tools: [weather.lookup], params: {temperature: 0}}

assistants:
  openai: {<<: *model, protocol: openai}
  anthropic: {<<: *model, protocol: anthropic, target: root}
  responses: {<<: *model, protocol: responses}

tests:
  - id: tools
    title: ${{ vars.bot }}, stream ${{ vars.stream }}
    each: {bot: [openai, anthropic, responses], stream: [false, true]}
    to: ${{ vars.bot }}
    steps:
      - say: What is the weather in Oslo?
        expect:
          tools: {called: [{name: weather.lookup, with: {$.city: {contains: Oslo}}, count: 1}]}
          reply: {contains: "17"}
          tokens: {gt: 100}
          first_token: 2m
      - say: Which city did I ask about?
        expect: {reply: {contains: Oslo}}
