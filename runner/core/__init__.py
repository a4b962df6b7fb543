"""Types, protocols, codecs, schedules, seeds and errors. Nothing here imports torch."""
