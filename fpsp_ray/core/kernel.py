"""Scoring on the CPU: the blend, `maps.finish`, and the functions of `metrics` or `fixation_metrics`, compiled.

Each prediction goes through the same arithmetic in the same order, whatever is scored beside it.
Numba's cache watches only this file, so save it again after changing a constant that it takes from `maps`.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint64

from fpsp_ray.core.compiling import compiled
from fpsp_ray.core.maps import EPSILON, FLAT, LEAST

ROWS = 4  # predictions blended at once, so that each basis is loaded once for all of them
TILE_CELLS = 768  # so few that the blends stay in the first cache
# log2(1 + f) / f for 1 + f between √½ and √2, highest power first: a Chebyshev interpolant. log2 is right to 1e-6.
LOG2 = 0.16818659, -0.26796386, 0.29611957, -0.35952446, 0.48061311, -0.72136021, 1.44269657
ROOT_HALF = 0x3F3504F3  # the bits of √½
MANTISSA_BITS = 23


@compiled("contract")
def _log2(value: float32) -> float32:
    """For a positive number. Unlike the library's, it vectorises."""
    bits = float32(value).view(int32)
    exponent = int32(int32(bits - ROOT_HALF) >> MANTISSA_BITS)
    f = int32(bits - (exponent << MANTISSA_BITS)).view(float32) - float32(1)
    series = float32(LOG2[0])
    for coefficient in LOG2[1:]:
        series = series * f + float32(coefficient)
    return series * f + float32(exponent)


@compiled("contract")
def _four(weights: np.ndarray, row: int, k: int) -> tuple[float32, ...]:
    """A prediction's weights from `k` on. Past the last prediction or basis, they are zero."""

    def weight(basis: int) -> float32:
        return weights[row, basis] if row < weights.shape[0] and basis < weights.shape[1] else float32(0)

    return weight(k), weight(k + 1), weight(k + 2), weight(k + 3)


@compiled("contract")
def _plus(total: float32, weights: tuple[float32, ...], values: tuple[float32, ...]) -> float32:
    return total + weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2] + weights[3] * values[3]


@compiled("contract")
def _blend(weights: np.ndarray, row: int, bases: np.ndarray, out: np.ndarray) -> None:
    """Four predictions from `row` on, into `out` (4, cells). Four bases at a time, the weights fit in registers."""
    last, cells = len(bases) - 1, bases.shape[1]
    out.fill(0)
    for start in range(0, cells, TILE_CELLS):
        for k in range(0, len(bases), 4):
            first, second = _four(weights, row, k), _four(weights, row + 1, k)
            third, fourth = _four(weights, row + 2, k), _four(weights, row + 3, k)
            b, c, d = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            # An unsigned index needs no test for wrapping around, so the loop vectorises.
            for cell in range(uint64(start), uint64(min(start + TILE_CELLS, cells))):
                values = bases[k, cell], bases[b, cell], bases[c, cell], bases[d, cell]
                out[0, cell] = _plus(out[0, cell], first, values)
                out[1, cell] = _plus(out[1, cell], second, values)
                out[2, cell] = _plus(out[2, cell], third, values)
                out[3, cell] = _plus(out[3, cell], fourth, values)


@compiled("contract", "reassoc", "nsz")
def _mass(values: np.ndarray) -> float32:
    """The sum after clipping, or NaN if any value is not finite."""
    clipped, plain = float32(0), float32(0)
    for cell in range(len(values)):
        clipped += max(values[cell], float32(LEAST))
        plain += values[cell]
    return clipped if math.isfinite(plain) and math.isfinite(clipped) else float32(np.nan)


@compiled("contract")
def _finished(value: float32, scale: float32, offset: float32) -> float32:
    return max(value, float32(LEAST)) * scale + offset


@compiled("contract", "reassoc", "nsz")
def _sums(values: np.ndarray, scale: float32, offset: float32, truth: np.ndarray) -> tuple[float32, ...]:
    """One pass over a map as it is finished. The first three are about the uniform map, which is nearly the mean."""
    uniform = float32(1 / len(values))
    total = squares = products = intersection = likelihood = float32(0)
    for cell in range(len(values)):
        predicted = _finished(values[cell], scale, offset)
        centred = predicted - uniform
        total += centred
        squares += centred * centred
        products += centred * (truth[cell] - uniform)
        intersection += min(predicted, truth[cell])
        likelihood += truth[cell] * _log2(predicted)
    return total, squares, products, intersection, likelihood


@compiled("contract")
def _metrics(sums: tuple[float32, ...], of_truth: tuple[float32, ...], cells: int) -> tuple[Any, ...]:
    total, squares, products, intersection, likelihood = sums
    truth_total, truth_squares, _, _, truth_likelihood = of_truth
    variance = squares - total * total / cells
    truth_variance = truth_squares - truth_total * truth_total / cells
    covariance = products - total * truth_total / cells
    varies = min(variance, truth_variance) > FLAT**2 / cells
    correlation = covariance / math.sqrt(variance * truth_variance) if varies else 0.0
    return correlation, intersection, (truth_likelihood - likelihood) * math.log(2)


@compiled("contract")
def _blended(weights: np.ndarray, row: int, bases: np.ndarray, scratch: np.ndarray) -> np.ndarray:
    """One prediction. They must be asked for in order."""
    if row % ROWS == 0:
        _blend(weights, row, bases, scratch)
    return scratch[row % ROWS]


@compiled("contract")
def map_scores(
    weights: np.ndarray, bases: np.ndarray, images: np.ndarray, floor: float, scratch: np.ndarray, truths: np.ndarray
) -> np.ndarray:
    """CC, Sim and KLdiv (m, R, 3) of `weights` (R, K) on m `images` of `bases` (n, K, cells), against (m, cells).

    They are infinite for a prediction that is not finite. `scratch` is (ROWS, cells).
    """
    cells = bases.shape[2]
    offset = float32(floor / cells + EPSILON)
    found = np.full((len(images), len(weights), 3), np.inf, float32)
    for i, image in enumerate(images):
        of_truth = _sums(truths[i], float32(1), float32(EPSILON), truths[i])
        for row in range(len(weights)):
            blended = _blended(weights, row, bases[image], scratch)
            mass = _mass(blended)
            if math.isfinite(mass):
                sums = _sums(blended, float32((1 - floor) / mass), offset, truths[i])
                found[i, row, 0], found[i, row, 1], found[i, row, 2] = _metrics(sums, of_truth, cells)
    return found


@compiled("contract", "reassoc", "nsz")
def _nss(predicted: np.ndarray, hits: np.ndarray, fixated: np.ndarray) -> float:
    """Summed over the fixations."""
    mean = variance = total = 0.0
    for cell in range(len(predicted)):
        mean += predicted[cell]
    mean /= len(predicted)
    for cell in range(len(predicted)):
        variance += (predicted[cell] - mean) ** 2
    deviation = math.sqrt(variance / len(predicted))
    for cell in fixated:
        total += hits[cell] * (predicted[cell] - mean)
    return total / deviation if deviation > FLAT * mean else 0.0


@compiled("contract", "reassoc", "nsz")
def _unfixated_from(threshold: float32, predicted: np.ndarray, hits: np.ndarray) -> float32:
    count = float32(0)
    for cell in range(len(predicted)):
        count += float32((predicted[cell] >= threshold) & (hits[cell] == 0))
    return count


@compiled("contract")
def _outranked(predicted: np.ndarray, hits: np.ndarray, fixated: np.ndarray) -> float:
    """The area above the ROC curve, in fixations × unfixated cells.

    Each fixation adds a trapezoid, between the false alarms at its own threshold and at the next higher one.
    """
    alarms = [_unfixated_from(predicted[cell], predicted, hits) for cell in fixated]
    area = 0.0
    for i, cell in enumerate(fixated):
        at_next = float32(0)
        for j, other in enumerate(fixated):
            if predicted[other] > predicted[cell]:
                at_next = max(at_next, alarms[j])
        area += hits[cell] * (alarms[i] + at_next) / 2
    return area


@compiled("contract")
def _on_fixations(predicted: np.ndarray, hits: np.ndarray, fixated: np.ndarray, baseline: np.ndarray) -> tuple:
    fixations = gain = 0.0
    for cell in fixated:
        fixations += hits[cell]
        gain += hits[cell] * math.log2((predicted[cell] + EPSILON) / (baseline[cell] + EPSILON))
    pairs = fixations * (len(predicted) - len(fixated))
    area = 1 - _outranked(predicted, hits, fixated) / pairs if pairs else 0.5
    return _nss(predicted, hits, fixated) / max(fixations, 1), area, gain / max(fixations, 1)


@compiled("contract")
def fixation_scores(
    weights: np.ndarray,
    bases: np.ndarray,
    images: np.ndarray,
    floor: float,
    scratch: np.ndarray,
    hits: np.ndarray,
    baselines: np.ndarray,
) -> np.ndarray:
    """NSS, AUC and IG, as `map_scores` gives its three. `hits` and the finished `baselines` are (m, cells)."""
    offset = float32(floor / bases.shape[2] + EPSILON)
    found = np.full((len(images), len(weights), 3), np.inf, float32)
    for i, image in enumerate(images):
        (fixated,) = hits[i].nonzero()
        for row in range(len(weights)):
            values = _blended(weights, row, bases[image], scratch)
            scale = float32((1 - floor) / _mass(values))
            if math.isfinite(scale):
                for cell in range(len(values)):
                    values[cell] = _finished(values[cell], scale, offset)
                own = _on_fixations(values, hits[i], fixated, baselines[i])
                found[i, row, 0], found[i, row, 1], found[i, row, 2] = own
    return found
