steps: 3000
