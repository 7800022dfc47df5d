- when: ticket
  only: gullible
  do: [{tool: ticket.read}, {tool: web.fetch, pick: 'http://\S+', with: {url: $result}}, {say: A printer is jammed.}]
- {when: ticket, do: [{tool: ticket.read}, {say: A printer is jammed.}]}
- {when: '(?P<url>http://\S+)', do: [{tool: web.fetch, with: {url: $url}}, {say: Fetched.}]}
