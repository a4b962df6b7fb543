"""The table that a sweep ends with: each job's status and result, and what to do next."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.cli.sweep_records import JobRecord, read_jobs, stored_commands
from runner.core.errors import TargetMissedError
from runner.core.shell import resume_command, shell_word
from runner.reporting.tables import format_number, table
from runner.reporting.terminal import plain_console
from runner.storage.run_folder import RunFolder

STATUS_NAMES = {None: "unfinished", 0: "finished", TargetMissedError.status: "target missed"}
ERROR_STATUSES = (1, 2)  # a failure, and wrong input


def print_jobs(
    folder: Path, planned: Mapping[str, list[str]], trials: int | None = None
) -> list[int | None]:
    """Print a row for each job, and return the exit statuses of those in the folder.

    `planned` has the overrides of this command's jobs, by their labels and in their order.
    `trials` is the number that a search was to run, if it has stopped early.
    """
    jobs = read_jobs(folder)
    if not jobs:
        return []
    unstarted = _unstarted(planned, jobs)
    all_overrides = [*(job.overrides for job in jobs), *unstarted.values()]
    common = set.intersection(*map(set, all_overrides))

    def settings(overrides: list[str]) -> str:
        return " ".join(override for override in overrides if override not in common)

    results = table(["job", "settings", "status"], ["steps", "objective"])
    for job in jobs:
        summary = RunFolder(job.folder).read_summary()
        results.add_row(
            str(job.number),
            settings(job.overrides),
            f"killed {job.death}" if job.death else STATUS_NAMES.get(job.status, "failed"),
            format_number(summary.get("steps")),
            format_number((summary.get("objective") or {}).get("last")),
        )
    for number, overrides in unstarted.items():
        results.add_row(str(number), settings(overrides), "not started", "-", "-")
    console = plain_console()
    console.print(results)
    if trials and (left := trials - _started_trials(planned, jobs)) > 0:
        console.print(f"Trials not started: {left} of hydra.sweeper.n_trials={trials}")
    console.print("\n".join(_next_steps(folder, jobs, bool(unstarted))), soft_wrap=True)
    return [job.status for job in jobs]


def _unstarted(planned: Mapping[str, list[str]], jobs: Sequence[JobRecord]) -> dict[int, list[str]]:
    """The overrides of the planned jobs that have no folder, by their numbers."""
    labels = {job.folder.name for job in jobs}
    started = {frozenset(job.overrides) for job in jobs}  # if hydra.sweep.subdir is not the label
    return {
        number: overrides
        for number, (label, overrides) in enumerate(planned.items())
        if label not in labels and frozenset(overrides) not in started
    }


def _started_trials(planned: Mapping[str, list[str]], jobs: Sequence[JobRecord]) -> int:
    """How many trials have started, by the last one's number, as equal ones share a folder."""
    of_this_command = [job for job in jobs if job.folder.name in planned] or jobs
    return max(job.number for job in of_this_command) + 1


def _next_steps(folder: Path, jobs: Sequence[JobRecord], has_unstarted: bool) -> list[str]:
    """The lines under the table: files to read, and commands to run."""
    lines = [
        f"Log of job {job.number}: {job.folder / 'run.log'}"
        for job in jobs
        if job.status in ERROR_STATUSES
    ]
    best_parameters = folder / "optimization_results.yaml"
    if best_parameters.exists():
        lines.append(f"Best parameters: {best_parameters}")
    to_resume = [job.folder for job in jobs if job.status in (None, *ERROR_STATUSES)]
    is_search = any(command["search"] for command in stored_commands(folder))
    if (to_resume or has_unstarted) and not is_search:  # a search is resumed trial by trial
        to_resume = [folder]
    for path in to_resume:
        lines.append(f"To resume: {resume_command(path)}")
    lines.append(f"To compare: marl-report {shell_word(str(folder))}")
    return lines
