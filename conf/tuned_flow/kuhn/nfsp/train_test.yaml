envs: 512
steps: 4000000
