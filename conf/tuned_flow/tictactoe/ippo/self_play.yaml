steps: 600000
