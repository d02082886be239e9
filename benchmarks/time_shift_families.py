"""Simulated cohorts for each family of noise and for classes, and their brute force.

The densities here come from SciPy, and share no code with the package.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit, logsumexp

from geomstats_hgpm import LogisticSpace, TimeShiftModel
from geomstats_hgpm.geometry.charts import LogisticChart
from geomstats_hgpm.learning.time_shift.classes import Classes
from geomstats_hgpm.learning.time_shift.families.choice import NoiseOptions
from geomstats_hgpm.learning.time_shift.families.discrete import Ordinal
from geomstats_hgpm.learning.time_shift.families.family import padded
from geomstats_hgpm.learning.time_shift.panel import Panel
from geomstats_hgpm.learning.time_shift.parameters import Parameters, Structure

T0, SHIFT_STD = 70.0, 4.0
GRADES = (0.0, 1.0, 2.0, 3.0, 4.0)
THRESHOLDS = logit(np.array([0.5, 1.2, 2.6, 3.5]) / 4)


@dataclass(frozen=True)
class Truth:
    """One score that rises from 0 to `high`, and is halfway at T0."""

    noise: str = "gaussian"
    high: float = 10.0
    scale: float = 0.5
    rate: float = 0.25
    pace_std: float = 0.4
    ceiling: float | None = None
    df: float = 4.0
    amplitude: tuple[float, ...] = ()
    """The mean and the SD of the logit of a subject's plateau."""
    classes: tuple[tuple[float, float, float], ...] = ((1.0, 0.0, 0.0),)
    """Each class's share, mean log pace and mean shift."""
    stable: bool = False
    """Whether the last class stays at the stage −pace · shift."""

    def model(self, **options) -> TimeShiftModel:
        """Return the estimator of this truth, with p0 fixed where it can be."""
        settings = {
            "p0": None if self.amplitude else self.high / 2,
            "noise": self.noise,
            "ceiling": self.ceiling,
            "amplitude": bool(self.amplitude),
            "n_classes": len(self.classes),
            "stable_class": self.stable,
        }
        return TimeShiftModel(LogisticSpace(high=self.high), **settings | options)

    def mean(self, number, latent, times):
        """Return the noise-free score in a class, for standard normal effects."""
        _, pace, shift = np.array(self.classes)[number].T
        moves = ~(self.stable & (np.asarray(number) == len(self.classes) - 1))
        pace = np.exp(pace + moves * self.pace_std * latent[0])
        progress = pace * (moves * (times - T0) - shift - SHIFT_STD * latent[1])
        height = self.high
        if self.amplitude:
            height = height * expit(self.amplitude[0] + self.amplitude[1] * latent[2])
        return height * expit(self.rate * progress)

    def law(self, mean):
        """Return the distribution of a score, or of the latent variable of a grade."""
        if self.noise == "binomial":
            return stats.binom(round(self.high), mean / self.high)
        if self.noise == "ordinal":
            return stats.logistic(
                logit((mean / self.high).clip(1e-15, 1 - 1e-15)), self.scale
            )
        if self.noise == "student":
            return stats.t(self.df, mean, self.scale)
        width = mean + 1e-30 if self.noise == "proportional" else 1.0
        return stats.norm(mean, self.scale * width)

    def log_density(self, score, mean):
        """Return the log density or log probability of one score."""
        law = self.law(mean)
        if self.noise == "binomial":
            return law.logpmf(score)
        if self.noise == "ordinal":
            lower, upper = np.r_[-np.inf, THRESHOLDS, np.inf][int(score) :][:2]
            return np.log(law.cdf(upper) - law.cdf(lower) + 1e-300)
        return law.logsf(score) if score == self.ceiling else law.logpdf(score)

    def simulate(self, n_subjects: int, seed: int, n_visits: int = 5):
        """Return a table, with each subject's true class in `subtype`, and the scores."""
        rng, subject = (
            np.random.default_rng(seed),
            np.arange(n_subjects).repeat(n_visits),
        )
        number = rng.choice(
            len(self.classes), n_subjects, p=[c[0] for c in self.classes]
        )
        shift = np.array([one[2] for one in self.classes])[number] * (not self.stable)
        entry = T0 - 5 + shift / 2 + rng.uniform(-5, 5, n_subjects)
        times = entry[subject] + np.tile(np.linspace(0, 10, n_visits), n_subjects)
        latent = rng.standard_normal((3, n_subjects))[:, subject]
        scores = self.law(self.mean(number[subject], latent, times)).rvs(
            random_state=rng
        )
        if self.noise == "ordinal":
            scores = THRESHOLDS.searchsorted(scores)
        table = {"subject": subject, "time": times, "subtype": 1 + number[subject]}
        return pd.DataFrame(table), np.minimum(scores, self.ceiling or np.inf)

    def problem(self, table, scores):
        """Return the package's chart, true parameters and panel."""
        chart, scores = LogisticChart(LogisticSpace(high=self.high)), scores[:, None]
        families = (Ordinal(GRADES, 0.0, self.high),)
        if self.noise != "ordinal":
            options = NoiseOptions(self.noise, ceiling=self.ceiling)
            families = options.families(chart, scores, ("y",))
        shares, *offsets = np.array(self.classes).T
        offsets = np.vstack(
            [offsets, np.zeros((len(self.amplitude) // 2, len(shares)))]
        )
        classes = Classes(len(shares), T0 if self.stable else None)
        structure = Structure(
            ("y",),
            amplitude=bool(self.amplitude),
            families=families,
            classes=classes if len(shares) > 1 else None,
        )
        shapes = {"student": [np.log(self.df)], "ordinal": THRESHOLDS[1:-1]}
        params = Parameters(
            structure,
            position=np.zeros(1),
            coefficients=np.array([[self.rate]]),
            log_noise=np.log([1.0 if self.noise == "binomial" else self.scale]),
            noise_shapes=np.array([shapes.get(self.noise, [])]),
            mixing=np.empty((1, 0)),
            log_amplitude=np.array(self.amplitude[:1]),
            t0=np.asarray(T0),
            covariate_effects=np.empty((structure.n_effects, 0)),
            factor=np.diag([self.pace_std, SHIFT_STD, *self.amplitude[1:]]),
            class_contrasts=offsets - offsets[:, :1],
            class_log_odds=np.log(shares / shares[0]),
        )
        codes = table.subject.to_numpy()
        covariates = np.empty((codes.max() + 1, 0))
        return chart, params, Panel(codes, table.time.to_numpy(), scores, covariates)


FAMILIES = {
    "gaussian": Truth(),
    "censored": Truth(ceiling=8.0),
    "student": Truth("student", scale=0.4),
    "proportional": Truth("proportional", scale=0.1),
    "binomial": Truth("binomial", high=20.0),
    "binary": Truth("binomial", high=1.0, rate=0.5),
    "ordinal": Truth("ordinal", high=4.0, scale=0.3),
}
CLASSES = {
    "two classes": Truth(pace_std=0.2, classes=((0.7, -0.3, 3.0), (0.3, 0.7, -7.0))),
    "three classes": Truth(
        pace_std=0.15, classes=((0.5, 0.0, 0.0), (0.3, -0.7, 4.0), (0.2, 1.05, -6.0))
    ),
    "stable": Truth(classes=((0.7, 0.0, 0.0), (0.3, -0.7, 18.0)), stable=True),
}


def brute_log_likelihoods(truth: Truth, table, scores):
    """Sum each subject's likelihood over a dense grid of its effects, and over classes."""
    sizes = (41, 201, 25) if truth.amplitude else (61, 2001 if truth.rate > 1 else 301)
    axes = [np.linspace(-6.0, 6.0, size) for size in sizes]
    latent = np.meshgrid(*axes, indexing="ij", sparse=True)
    prior = sum(stats.norm.logpdf(z) + np.log(np.diff(z.flat[:2])) for z in latent)
    found = []
    for _, visits in table.assign(score=scores).groupby("subject"):
        by_class = [
            np.log(share)
            + prior
            + sum(
                truth.log_density(score, truth.mean(number, latent, time))
                for time, score in zip(visits.time, visits.score, strict=True)
            )
            for number, (share, _, _) in enumerate(truth.classes)
        ]
        found.append(logsumexp(by_class))
    return np.array(found)


def side_by_side(truths: list[Truth], classes: Truth):
    """Return a problem with a score of each truth, gaps, a source and a covariate."""
    truths = [
        replace(one, classes=classes.classes, stable=classes.stable) for one in truths
    ]
    _, each, panels = zip(*(t.problem(*t.simulate(3, 0)) for t in truths), strict=True)
    first, count = each[0], len(truths)
    scores = np.hstack([panel.scores for panel in panels])
    scores[::4, 0] = scores[1::5, 1] = np.nan
    structure = replace(
        first.structure,
        score_names=tuple(map(str, range(count))),
        terms=("dose",),
        n_sources=1,
        families=tuple(one.structure.families[0] for one in each),
    )
    params = replace(
        first,
        structure=structure,
        position=np.zeros(count),
        coefficients=np.vstack([one.coefficients for one in each]),
        log_noise=np.concatenate([one.log_noise for one in each]),
        noise_shapes=padded([list(one.noise_shapes[0]) for one in each]),
        mixing=np.linspace(-0.2, 0.2, count)[:, None],
        covariate_effects=np.full((3, 1), 0.2),
        factor=np.diag([*np.diag(first.factor), 1.0]),
        class_contrasts=np.vstack([first.class_contrasts, [0.0, 3.0]]),
    )
    chart = LogisticChart(LogisticSpace(count, high=[one.high for one in truths]))
    return chart, params, replace(panels[0], scores=scores, covariates=np.eye(3, 1))
