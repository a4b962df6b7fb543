"""From run folders to a report: groups of seeds, statistics, figures and tables."""
