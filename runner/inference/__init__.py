"""`runner.load_policy`: a stored policy that plays from raw observations, outside any run."""
