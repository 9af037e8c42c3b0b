"""The weights of a layout's terms: a logistic or a linear regression with a light ridge, by Newton's method."""

from dataclasses import dataclass

import numpy as np

from rulec.learners.points.layout import CardLayout, Cells, Floats

RIDGE = 0.2
_MOST_STEPS = 30
_SETTLED = 1e-5  # of the loss


@dataclass(frozen=True)
class Observations:
    """Binned rows. An answer is the chance of the positive class, or a standardized number.

    The weights add up to the number of real rows, so that a loss is about a negative log likelihood.
    """

    cells: Cells
    answers: Floats
    weights: Floats
    is_logistic: bool

    def loss(self, scores: Floats) -> float:
        if not self.is_logistic:
            return float(self.weights @ (scores - self.answers) ** 2) / 2
        softplus = np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0)
        return float(self.weights @ (softplus - self.answers * scores))

    def slopes(self, scores: Floats) -> tuple[Floats, Floats]:
        """For each row, how fast the loss falls as its score rises, and the loss's curvature."""
        if not self.is_logistic:
            return self.weights * (self.answers - scores), self.weights
        chances = chance(scores)
        return self.weights * (self.answers - chances), self.weights * (chances * (1 - chances) + 1e-9)


def chance(scores: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(scores / 2)


@dataclass(frozen=True)
class Fit:
    """`covariance` is the inverse of the loss's curvature in the weights."""

    layout: CardLayout
    design: Floats
    weights: Floats
    covariance: Floats
    scores: Floats
    loss: float


def fit(layout: CardLayout, evidence: Observations, near: Floats | None = None) -> Fit:
    """The best weights, starting from scores that are `near`. A term that goes against a direction is dropped.

    One whose bands must stay apart is held at 0.
    """
    design = layout.design(evidence.cells)
    held: list[int] = []
    while True:
        found = Fit(layout, design, *regression(design, evidence, near))
        against = layout.signs(found.weights) * found.weights / np.sqrt(found.covariance.diagonal())
        against[held] = 0
        if against.min() >= 0:
            found.covariance[held, held] = 1e-12
            return found
        near = found.scores
        worst = int(against.argmin())
        if smaller := layout.without_step(worst):
            return fit(smaller, evidence, near)
        held.append(worst)
        design[worst] = 0


def regression(
    design: Floats, evidence: Observations, near: Floats | None = None
) -> tuple[Floats, Floats, Floats, float]:
    """The weights, their covariance, the scores and the loss."""
    ridge = np.append(1e-9, np.full(len(design) - 1, RIDGE))
    weights = np.zeros(len(design))
    scores = np.zeros(design.shape[1])
    loss = evidence.loss(scores)
    around = scores if near is None else near
    for _ in range(_MOST_STEPS):
        pull, curvature = evidence.slopes(around)
        scaled = design * np.sqrt(curvature)
        covariance = np.linalg.inv(scaled @ scaled.T + np.diag(ridge))
        step = covariance @ (design @ (pull + curvature * around)) - weights
        for _ in range(_MOST_STEPS):
            trial = (weights + step) @ design
            if (reached := evidence.loss(trial) + float(ridge @ (weights + step) ** 2) / 2) <= loss * (1 + _SETTLED):
                break
            step /= 2
        is_settled = around is scores and loss - reached <= _SETTLED * loss
        weights = weights + step
        loss = reached
        around = scores = trial
        if is_settled or not evidence.is_logistic:
            break
    return weights, np.asarray(covariance, np.float64), scores, loss
