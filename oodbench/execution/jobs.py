"""Takes some suites from their data to their results."""

from collections.abc import Sequence
from contextlib import closing

from oodbench import devices
from oodbench.cache import Cache
from oodbench.errors import InputError
from oodbench.execution.executor import Executor
from oodbench.execution.scheduler import Scheduler
from oodbench.job import Job
from oodbench.progress import Progress
from oodbench.suite import Suite

MAX_JOBS = 1024


def execute(
    suites: Sequence[Suite],
    cache: Cache,
    progress: Progress,
    device: str,
    processes: int = 1,
    scheduler: str | None = None,
) -> list[Job]:
    """The caller keeps the cache in use until it has read the jobs' results."""
    jobs = [Job(suite, cache, progress) for suite in suites]
    progress.expect(sum(len(suite.seeds) * len(suite.methods) for suite in suites))
    with closing(_executor(jobs, processes, scheduler)) as executor, progress.bar:
        if devices.kind_of(device) not in (devices.AUTO, *devices.BEST_FIRST):
            executor.find_device(device)  # more likely than not, a slip
        for job in jobs:
            job.read_data()
        if not _plan_as_cached(jobs, device):
            device = executor.find_device(device)
            for job in jobs:
                job.plan(device)
                job.preflight(job.pending())
        tasks = [task for job in jobs for task in job.tasks()]
        Scheduler(executor, progress.say, progress.show).run(tasks)
    cache.mark_used(key for job in jobs for key in job.stage_keys())
    return jobs


def _plan_as_cached(jobs: Sequence[Job], device: str) -> bool:
    """True if nothing is left to compute. Looking for a GPU imports torch, so this comes first."""

    def is_cached(job: Job, device: str) -> bool:
        job.plan(device)
        return not job.pending()

    candidates = devices.BEST_FIRST if device == devices.AUTO else [device]
    return any(all(is_cached(job, each) for job in jobs) for each in candidates)


def _executor(jobs: Sequence[Job], processes: int, scheduler: str | None) -> Executor:
    if type(processes) is not int or not 1 <= processes <= MAX_JOBS:
        raise InputError(f"--jobs: should be from 1 to {MAX_JOBS:,}, got {processes!r:.40}")
    cache, progress = jobs[0].cache, jobs[0].progress
    choices = [choice for job in jobs for _, choice in job.choices(list(job.suite.methods))]
    choices += [job.suite.dataset for job in jobs]
    if scheduler is not None:
        from oodbench.execution.cluster import Cluster

        if processes > 1:
            raise InputError("--jobs and --scheduler do not go together: a cluster has its workers")
        return Cluster(cache, choices, scheduler, progress.say)
    if processes > 1:
        from oodbench.execution.processes import Processes

        return Processes(cache, choices, processes)
    return Executor(cache)
