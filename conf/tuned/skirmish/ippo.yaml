lr: {schedule: linear, start: 2e-3, end: 0.0, over: 1.0, unit: budget}
rollout: 32
agent_id: false
discount_per: tick  # else the dead would get their team's reward undiscounted, and seek death
