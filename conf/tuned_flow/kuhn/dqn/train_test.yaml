envs: 256
