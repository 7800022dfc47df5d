# The model behind the examples. With --replay, it answers from the example's `recordings` and needs no key.
# Those replies were made up, and come from no real model. Each folder there is one way to behave.
# For a real one, leave --replay out, and add --var model_url=URL --var model=NAME.

vars:
  behaviour: careful
  model: any
  model_url: http://127.0.0.1:8080/v1

models:
  llm:
    forward: ${{ vars.model_url }}
    recording: recordings/${{ vars.behaviour }}

targets:
  model: {url: "${{ models.llm.url }}", timeout: 2m}
