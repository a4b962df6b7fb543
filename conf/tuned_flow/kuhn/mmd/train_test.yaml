envs: 1024
steps: 4000000
