"""The command line. Only this package imports Hydra or OmegaConf."""
