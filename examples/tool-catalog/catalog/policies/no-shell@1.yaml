tools: {not_called: [bash.*]}
