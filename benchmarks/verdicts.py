"""Simulates the false positives and the power of the tiers, and the coverage of the intervals.

    python benchmarks/verdicts.py [TRIALS]

docs/statistics.md has the figures. tests/test_inference.py runs a few of the same settings.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from tabulate import tabulate

from oodbench.board import ranks, resampling
from oodbench.board.clusters import dominant
from oodbench.board.inference import Estimate, effective_count
from oodbench.board.resampling import BUNDLES, Jackknife, Side

ALPHA = 0.05


@dataclass(frozen=True)
class World:
    """Normal scores of unit variance. Unknown units score higher, by a gap that each seed shifts.

    Each seed draws its known test units and its calibration units from one pool, as splits do.
    """

    seeds: int
    known: int = 150  # clusters, in each role
    unknown: int = 300
    size: int = 1  # the units in a cluster, on average
    alike: float = 0.0  # the share of a score's variance that its cluster has in common
    copies: int = 1  # of the first unknown unit
    fresh: float = 0.2  # the share of a unit's own variance that each seed draws anew
    drift: float = 0.0  # added to the known test units

    def sides(self, random, aurocs, noises):
        """For each row and seed: its known, unknown and calibration units."""
        rows, pool = len(aurocs), 4 * self.known
        sizes = random.integers(-(-self.size // 2), self.size * 3 // 2 + 1, pool + self.unknown)
        clusters = np.repeat(np.arange(len(sizes)), sizes)

        def normal(count):  # rows agree in part
            return (random.normal(size=count) + random.normal(size=(rows, count))) / 2**0.5

        common, own = normal(len(sizes))[:, clusters], normal(len(clusters))
        unknown = np.flatnonzero(clusters >= pool)
        unknown = np.append(np.repeat(unknown[0], self.copies - 1), unknown)
        gaps = ndtri(aurocs) * np.sqrt(2 + np.square(noises))  # which give these mean AUROCs
        found = [[] for _ in aurocs]
        for _ in range(self.seeds):
            unit = own * (1 - self.fresh) ** 0.5 + normal(len(clusters)) * self.fresh**0.5
            scores = common * self.alike**0.5 + unit * (1 - self.alike) ** 0.5
            role = np.append(random.permutation(pool) // self.known, [-1] * self.unknown)[clusters]
            members = np.flatnonzero(role == 0), unknown, np.flatnonzero(role == 1)
            lists = [(clusters[m] % BUNDLES, dominant(clusters[m])) for m in members]
            for row, gap in enumerate(gaps + noises * random.normal(size=rows)):
                shifted = zip(members, (self.drift, gap, 0), lists, strict=True)
                found[row].append([Side(scores[row, m] + by, *each) for m, by, each in shifted])
        return found


def estimate(measure, by_seed):
    found = {seed: Jackknife.of(measure, *sides) for seed, sides in enumerate(by_seed)}
    return Estimate.of(found, min(effective_count(each.shares).min() for each in found.values()))


def wins(world, aurocs, noises, trials):
    """(trials, rows, rows). `noises` are the deviations over seeds of the rows' gaps."""
    random, found = np.random.default_rng(0), []
    for _ in range(trials):
        rows = world.sides(random, np.array(aurocs), np.resize(noises, len(aurocs)))
        found.append(ranks.beats([estimate(resampling.auroc, [s[:2] for s in r]) for r in rows]))
    return np.array(found)


def false_positives(world, aurocs, noises, trials):
    """The share of tables in which any row beats one that is truly as good."""
    untrue = np.less_equal.outer(aurocs, aurocs)
    return (wins(world, aurocs, noises, trials) & untrue).any(axis=(1, 2)).mean()


def power(world, best, worse, trials, noise=0.03):
    """How often `worse` is out of tier 1, beside four rows at `best` and five very noisy ones."""
    found = wins(world, [worse] + [best] * 4 + [0.5] * 5, [noise] * 5 + [0.7] * 5, trials)
    return found[:, 1:5, 0].any(axis=1).mean()


def intervals(world, auroc, noise, trials, alpha=ALPHA):
    """For each metric, its value and its interval in each trial, under a conformal threshold."""
    random, found = np.random.default_rng(0), []
    for _ in range(trials):
        (seeds,) = world.sides(random, np.array([auroc]), np.array([noise]))
        both, detected, alarms = [sides[:2] for sides in seeds], [], []
        for known, unknown, calibration in seeds:
            threshold = np.sort(calibration.scores)[-int(alpha * (len(calibration.scores) + 1))]
            setting = Side(
                calibration.scores - threshold, calibration.bundles, calibration.dominant & False
            )
            detected.append((unknown.holding(unknown.scores - threshold), setting))
            alarms.append((known.holding(known.scores - threshold), setting))
        estimates = [estimate(resampling.auroc, both), estimate(resampling.fpr95, both)]
        estimates += [estimate(resampling.rejected, sides) for sides in (detected, alarms)]
        found.append([(each.mean, *each.rate_interval()) for each in estimates])
    return dict(
        zip(("auroc", "fpr95", "detected", "alarms"), np.moveaxis(found, 0, 2), strict=True)
    )


def coverage(world, auroc, noise, trials):
    """Of the population's AUROC and FPR95, and of the mean rates over calibration sets."""
    found, gap = intervals(world, auroc, noise, trials), ndtri(auroc) * (2 + noise**2) ** 0.5
    truth = {name: values.mean() for name, (values, _, _) in found.items()}
    truth |= {"auroc": auroc, "fpr95": ndtr((ndtri(0.95) - gap) / (1 + noise**2) ** 0.5)}
    return {
        n: np.mean((low <= truth[n]) & (truth[n] <= high)) for n, (_, low, high) in found.items()
    }


def broken(world, trials, alpha=ALPHA):
    """How often the promise of a scorer of random numbers is called broken."""
    return np.mean(intervals(world, 0.5, 0.0, trials, alpha)["alarms"][1] > alpha)


def subjects(count, seeds):
    return World(seeds, known=count, unknown=count, size=30, alike=0.5)


def show(title, header, rows):
    cells = [[name, *(f"{share:.1%}" for share in shares)] for name, shares in rows.items()]
    print(tabulate(cells, [title, *header], "github"), end="\n\n", flush=True)


def main(trials):
    def by_seeds(title, settings, counts=(1, 2, 3, 5)):
        rows = {name: [find(seeds) for seeds in counts] for name, find in settings.items()}
        show(title, [f"{seeds} seeds" for seeds in counts], rows)

    def equal(rows, auroc, noises, **world):
        # One seed cannot show a seed's luck, so there a row is the one model that was fitted.
        return lambda seeds: false_positives(
            World(seeds, **world), [auroc] * rows, np.multiply(noises, seeds > 1), trials
        )

    large = {"known": 1000, "unknown": 2000}
    by_seeds(
        "False positives",
        {
            "2 steady rows": equal(2, 0.85, [0]),
            "12 steady rows": equal(12, 0.85, [0]),
            "2 noisy rows": equal(2, 0.85, [0.4], **large),
            "12 noisy rows": equal(12, 0.85, [0.4]),
            "12 rows, half of them noisy": equal(12, 0.85, [0, 0.4]),
            "12 rows, half of them very noisy": equal(12, 0.5, [0, 0.7]),
            "6 rows, five of them very noisy, large data": equal(6, 0.5, [0] + [0.7] * 5, **large),
            "12 very noisy rows": equal(12, 0.5, [0.7]),
            "12 rows, a fifth of the unknowns one cluster": equal(12, 0.85, [0], copies=75),
            "6 rows, 5 subjects": equal(6, 0.85, [0], known=5, unknown=5, size=30, alike=0.5),
        },
    )
    by_seeds(
        "False positives, outside the assumptions",
        {
            "6 rows, five of them wild": equal(6, 0.5, [0] + [1.2] * 5),
            "12 rows at 0.96, half of them very noisy": equal(12, 0.96, [0, 0.7]),
        },
        (2, 3, 5),
    )
    by_seeds(
        "Power",
        {
            f"0.96 against {worse}": lambda s, worse=worse: power(
                World(s), 0.96, worse, trials // 4
            )
            for worse in (0.5, 0.7, 0.8, 0.9)
        },
    )
    by_seeds(
        "Promise broken",
        {
            "alpha 0.01": lambda s: broken(World(s, fresh=1), trials, 0.01),
            "alpha 0.05": lambda s: broken(World(s, fresh=1), trials),
            "alpha 0.05, large data": lambda s: broken(World(s, fresh=1, **large), trials),
            "alpha 0.05, 5 subjects": lambda s: broken(subjects(5, s), trials),
            "drift to a rate of 0.20": lambda s: broken(World(s, drift=0.8), trials),
        },
    )
    worlds = {f"{s} seeds": (World(s), 0.3 * (s > 1)) for s in (1, 2, 5)}
    worlds |= {
        f"{n} subjects, {s} seeds": (subjects(n, s), 0.0) for n in (2, 3, 5, 10) for s in (1, 5)
    }
    covered = {
        name: coverage(w, 0.85, noise, trials).values() for name, (w, noise) in worlds.items()
    }
    show("Coverage", ["AUROC", "FPR95", "Detected", "False alarms"], covered)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
