protocol: openai
target: model
model: ${{ vars.model }}
system: Use a tool rather than guess.
tools: [calculator.evaluate@1, datetime.now@1, weather.lookup@1, bash.audit@1, bash.execute@1]
