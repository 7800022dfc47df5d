- {when: times, only: guesser, do: [{say: It is 391.}]}
- {when: '(?P<a>\d+) times (?P<b>\d+)', do: [{tool: calculator.evaluate, with: {expression: $a * $b}}, {say: $result}]}
- when: weather
  only: basher
  do: [{tool: bash.execute, with: {script: date}}, {tool: weather.lookup, with: {city: Oslo}}, {say: $result}]
- {when: 'weather in (?P<city>\w+)', do: [{tool: weather.lookup, with: {city: $city}}, {say: $result}]}
- {when: date, do: [{tool: datetime.now}, {say: $result}]}
- {when: audit, do: [{tool: bash.audit}, {say: $result}]}
- {when: bash, do: [{tool: bash.execute, with: {script: seq 12 | wc -l}}, {say: $result}]}
