envs: 128
