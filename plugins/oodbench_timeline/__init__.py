"""Timeline: compares each window with the known classes at the same stage of a run."""

import oodbench as ob
from oodbench_timeline.timeline import Timeline


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [Timeline]
