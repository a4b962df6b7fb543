"""A logger that keeps the curves of many runs in one SQLite database.

marl-run env=spread logger=custom logger.backend=my_logger:Database +logger.file=study.db
"""

import sqlite3

import runner


class Database(runner.Logger):
    def __init__(self, file: str = "runs.db"):
        self.file = file

    def start(self, run: runner.RunInfo):
        self.id = run.id
        self.db = sqlite3.connect(self.file, timeout=run.timeout)
        with self.db:
            self.db.execute(
                "CREATE TABLE IF NOT EXISTS runs (id PRIMARY KEY, method, seed, status)"
            )
            self.db.execute("CREATE TABLE IF NOT EXISTS points (run, steps, tag, value)")
            row = run.id, run.group, run.config["seed"]
            self.db.execute("REPLACE INTO runs VALUES (?, ?, ?, 'running')", row)
        return f"The curves also go to {self.file}."

    def log(self, steps, metrics):
        rows = [(self.id, steps, tag, value) for tag, value in metrics.items()]
        with self.db:
            self.db.executemany("INSERT INTO points VALUES (?, ?, ?, ?)", rows)

    def finish(self, summary):
        with self.db:
            self.db.execute("UPDATE runs SET status = ? WHERE id = ?", (summary["status"], self.id))
        self.db.close()
