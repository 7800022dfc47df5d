description: The weather in a city.
parameters: {type: object, properties: {city: {type: string}}, required: [city]}
returns: {city: "${{ args.city }}", sky: sleet, celsius: 2}
