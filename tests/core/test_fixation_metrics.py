import numpy as np
import pytest
import torch

from fpsp_ray.core.fixation_metrics import auc_judd, information_gain, nss

# From pysaliency 0.2.22: `NSS` and `AUC_Judd(jitter=False)` of a SaliencyMapModel that returns `predicted`, and
# `information_gain` between two Models with these densities, on one Fixations row per count in `hits`.
PYSALIENCY = {
    (0, 10**6): [1.182882, 0.874155, 3.703122],
    (1, 10**6): [0.922216, 0.821246, 1.775482],
    (2, 12): [0.533532, 0.703557, 0.800797],
    (3, 3): [0.879479, 0.824367, 1.061998],
    (4, 2): [0.489362, 0.660012, 0.537072],
}


def trial(seed, levels):
    """Few levels make many ties."""
    random = np.random.RandomState(seed)
    predicted, baseline = random.randint(1, levels + 1, (2, 9, 12)) ** 2.0
    hits = random.poisson(0.6 * predicted / predicted.max())
    return *(torch.from_numpy(maps / maps.sum()).float() for maps in (predicted, baseline)), torch.from_numpy(hits)


def scores(predicted, baseline, hits):
    return torch.stack([nss(predicted, hits), auc_judd(predicted, hits), information_gain(predicted, baseline, hits)])


@pytest.mark.parametrize("case", PYSALIENCY)
def test_matches_pysaliency(case):
    assert scores(*trial(*case)).tolist() == pytest.approx(PYSALIENCY[case], abs=1e-5)


def test_leading_dimensions_broadcast_both_ways():
    predicted, baseline, hits = map(torch.stack, zip(*(trial(*case) for case in PYSALIENCY), strict=True))
    pairs = [torch.stack([scores(maps, baseline[0], counts) for counts in hits[:3]]) for maps in predicted]
    together = scores(predicted[:, None], baseline[0], hits[:3].float())
    torch.testing.assert_close(together.movedim(0, -1), torch.stack(pairs))


def test_a_constant_map_and_a_trial_without_fixations_are_at_chance():
    predicted, baseline, hits = trial(0, 50)
    flat = torch.full_like(predicted, 1 / predicted.numel())
    assert scores(flat, flat, hits).tolist() == [0, 0.5, 0]
    assert scores(predicted, baseline, 0 * hits).tolist() == [0, 0.5, 0]


def test_zeros_under_fixations_and_no_unfixated_cell_stay_finite():
    spike = torch.tensor([[1.0, 0], [0, 0]])
    assert scores(spike, spike.flip(0), 1 - spike).isfinite().all()
    assert auc_judd(spike, torch.ones(2, 2)) == 0.5
    assert auc_judd(spike, spike) == 1
