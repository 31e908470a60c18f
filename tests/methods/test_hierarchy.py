import numpy as np
import pytest
import torch

from fpsp_ray.methods.hierarchy import population, posterior, posterior_draws


def test_the_posterior_is_gaussian_process_regression():
    random = np.random.default_rng(0)
    design, values, mean = random.normal(size=(9, 5)), random.normal(size=9), random.normal(size=5)
    root = random.normal(size=(5, 3))
    covariance = root @ root.T  # singular
    kernel = design @ covariance @ design.T + np.eye(9)
    expected = mean + covariance @ design.T @ np.linalg.solve(kernel, values - design @ mean)
    given = map(torch.from_numpy, (mean, covariance, design.T @ design, design.T @ values))
    assert posterior(*given).numpy() == pytest.approx(expected)


def test_draws_have_the_posteriors_covariance():
    random = np.random.default_rng(0)
    design, root = random.normal(size=(2, 5)), random.normal(size=(5, 3))
    covariance = root @ root.T
    passed = covariance @ design.T
    expected = covariance - passed @ np.linalg.solve(design @ passed + np.eye(2), passed.T)
    draws = posterior_draws(torch.from_numpy(covariance), torch.from_numpy(design.T @ design), 200_000)
    assert draws.T.cov().numpy() == pytest.approx(expected, abs=0.02 * expected.max())


def test_the_population_is_recovered_without_the_noise_of_each_fit():
    random = np.random.default_rng(0)
    mean, spread = np.array([1, -1, 0, 0, 0, 0]), np.array([0.5, 0.5, 0.2, 0.2, 0, 0])
    weights = mean + spread * random.normal(size=(400, 1, 6))
    design = random.normal(size=(400, 40, 6))
    values = (design * weights).sum(2) + random.normal(size=(400, 40))
    grams, scores = np.einsum("pnj,pnk->pjk", design, design), np.einsum("pnk,pn->pk", design, values)
    family = torch.tensor([0, 0, 1, 1, 2, 2])
    found, covariance = population(torch.from_numpy(grams), torch.from_numpy(scores), family, family == 0)
    assert found.numpy() == pytest.approx(weights.mean((0, 1)), abs=0.03)
    # Least squares alone would give the last family a spread of 0.17.
    assert covariance.diagonal().sqrt().numpy() == pytest.approx(spread, abs=0.07)
