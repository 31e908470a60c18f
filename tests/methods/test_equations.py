"""The paper's Eq. 1–9, loop by loop in NumPy, against what the pipeline computes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fpsp_ray.core.scenes import Scenes
from fpsp_ray.methods.fpsp import network
from fpsp_ray.methods.fpsp.network import Batch, MultiTaskCNN
from fpsp_ray.methods.strategies import object_variance
from tests.support import Bench

SETTINGS = {"method": "fpsp", "selection": "ais", "shots": 6, "train.steps": 60}


@pytest.fixture(scope="module")
def bench(dataset):
    """A tenth of the trials are missing, and boxes lie on cell edges, where the paper's pixel sums are exact."""
    missing = np.random.default_rng(0).random(dataset.viewed.shape) < 0.1
    kept = dataset.fixations[~missing[dataset.fixations.image, dataset.fixations.subject]]
    cells = np.array([40, 28, 40, 28, 1], np.float32)
    return Bench(replace(dataset, fixations=kept, boxes=(dataset.boxes * cells).round() / cells))


@pytest.mark.parametrize("deep", [True, False])
def test_eq_1_the_loss_and_its_gradient(deep, monkeypatch):
    monkeypatch.setattr(network, "BLOCK_VALUES", 400)  # two viewers
    torch.manual_seed(0)
    cnn = MultiTaskCNN(viewers=3, width=4, decoder_width=2, image=False)
    for weight in cnn.parameters():
        weight.data.normal_(std=0.5)
    usm, differences, viewed = torch.rand(5, 8, 12), torch.randn(3, 5, 8, 12), torch.rand(3, 5) < 0.7
    total = 0
    for p in range(3):
        for n in np.flatnonzero(viewed[p]):
            hidden = cnn.encode(usm[n : n + 1], None)[0]
            for layer in range(3):
                hidden = (cnn.weights[layer][p] @ hidden + cnn.biases[layer][p]).relu()
                estimate = (cnn.heads[layer][p] @ hidden).view(8, 12) * (usm[n].sqrt() + 0.1)
                total += (deep or layer == 2) * torch.linalg.matrix_norm(estimate - differences[p, n], "fro") ** 2
            torch.testing.assert_close(cnn(usm, None)[p, n], estimate, rtol=1e-4, atol=1e-4)
    gradients = torch.autograd.grad(total, list(cnn.parameters()))
    present, viewers = viewed.T.sort(descending=True)
    batch = Batch(usm, None, viewers, present, differences[viewers, torch.arange(5)[:, None]])
    assert cnn.backpropagate(batch, deep) == pytest.approx(total.item(), rel=1e-5)
    for weight, gradient in zip(cnn.parameters(), gradients, strict=True):
        np.testing.assert_allclose(weight.grad, gradient, atol=1e-4 * gradient.abs().max())


def test_eq_2_is_the_last_head_plus_the_mean_of_the_pool(bench):
    run = bench.run(SETTINGS)
    scenes = bench.inputs(run.inputs["target"].layers["predicted"])
    pool = Scenes(bench.cache.get(bench.graph().target.gaze))
    cnn = MultiTaskCNN(4, 16, 8, image=True).requires_grad_(False)
    cnn.load_state_dict(scenes.models["network"])
    for n, predicted in enumerate(bench.scenes(run)["target"]["predicted"]):
        usm = pool["gaze"][n][pool["viewed"][n]].mean(0)
        difference = cnn(usm[None] * usm.numel(), scenes["pixels"][n : n + 1])[:, 0] / usm.numel()
        assert difference.abs().max() > 1e-4
        np.testing.assert_allclose(predicted, difference + usm, atol=1e-6)


def test_eq_3_to_5_the_selection(bench):
    run = bench.run(SETTINGS)
    pool = Scenes(bench.cache.get(bench.graph().train.gaze))
    sums = []
    for n, image in enumerate(run.split.train):
        maps, largest = pool["gaze"][n][pool["viewed"][n]].double().numpy(), {}
        for *corners, kind in bench.dataset.boxes[image]:
            if kind >= 0:
                left, top, right, bottom = np.round(np.array(corners) * [40, 28, 40, 28]).astype(int)
                total = 0
                for j in range(top, bottom):
                    for k in range(left, right):
                        total += sum((value - maps[:, j, k].mean()) ** 2 for value in maps[:, j, k]) / len(maps)
                largest[kind] = max(largest.get(kind, 0), total / (bottom - top) / (right - left))
        sums.append(sum(largest.values()))
    inputs = bench.inputs(run.ranking)
    np.testing.assert_allclose(object_variance(inputs["variance"], inputs["boxes"]), sums, rtol=1e-4)
    assert bench.ranking(SETTINGS) == np.argsort(sums)[::-1].tolist()


def test_images_without_objects_tie_and_go_by_name(dataset):
    bench = Bench(replace(dataset, boxes=np.full_like(dataset.boxes, -1)))
    assert bench.ranking(SETTINGS) == list(range(16))


@pytest.mark.parametrize("tau", [0, 0.7, 0.99])
def test_eq_6_to_9_the_blend_and_its_scores(bench, tau):
    record, scenes = bench.record(SETTINGS | {"tau": tau}), bench.scenes(bench.run(SETTINGS))
    train, target, known, truth = (scenes[side] for side in ("train", "target", "known", "truth"))
    for v, found in enumerate(record["viewers"]):
        shots = [c for c in bench.ranking(SETTINGS) if known["viewed"][c, v]][:6]
        beta = [
            np.mean([np.corrcoef(known["gaze"][c, v].ravel(), train["predicted"][c, p].ravel())[0, 1] for c in shots])
            for p in range(4)
        ]
        a = [int(b > tau) for b in beta]
        scores = []
        for n in np.flatnonzero(truth["viewed"][:, v]):
            blend = target["usm"][n].double()
            if any(a):
                blend = sum(a[p] * beta[p] / np.dot(a, beta) * target["predicted"][n, p].double() for p in range(4))
            q, t = blend.numpy().ravel().clip(0), truth["gaze"][n, v].double().numpy().ravel()
            q = 0.99 * q / q.sum() + 0.01 / q.size
            divergence = (t * np.log(2.2204e-16 + t / (q + 2.2204e-16))).sum()
            scores.append([np.corrcoef(q, t)[0, 1], np.minimum(q, t).sum(), divergence])
        assert found["similarity"] == pytest.approx(beta, abs=1e-4)
        assert (found["neighbours"], found["fallback"]) == (sum(a), not any(a))
        assert [found["CC"], found["Sim"], found["KLdiv"]] == pytest.approx(np.mean(scores, 0), abs=1e-5)
    assert all(viewer["fallback"] for viewer in record["viewers"]) == (tau == 0.99)
