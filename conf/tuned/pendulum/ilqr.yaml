model: {algorithm: runner.planning.pendulum->Pendulum}
horizon: 30
