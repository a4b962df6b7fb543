"""Tests of frozen teams: their episodes, the objective, `flow.test_on` and videos."""
