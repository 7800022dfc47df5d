# The providers' own SDKs read our replies, plain and streamed.
version: 1
name: SDKs

models:
  llm: {}

tests:
  - id: sdk
    title: ${{ vars.api }}, ${{ vars.how }}
    each: {api: [chat, responses, messages, gemini], how: [plain, streamed]}
    shell: [../../.tools/agents/venv/bin/python, on_sdks.py, "${{ models.llm.url }}", "${{ vars.api }}", "${{ vars.how }}"]
    model:
      - {call: refund, with: &arguments {order_id: "заказ \"7\", which is a long one", amount: 20}}
      - {say: &text "That is settled.\nIs there anything else, perhaps чай?"}
      - {say: It was, cut: true}
      - {status: 429}
    expect:
      json: {$.call: {equals: [refund, *arguments]}, $.text: *text, $.cut: It was, $.status: 429}
      prompt: {contains: [Be brief., Refund it., paid in full]}
      model_requests: 4
