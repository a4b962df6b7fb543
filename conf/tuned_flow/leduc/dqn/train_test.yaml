envs: 1024
steps: 1000000
