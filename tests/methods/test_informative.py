import numpy as np
import torch

from fpsp_ray.methods.bayes.informative import greedy


def test_each_choice_is_the_best_by_brute_force():
    random = np.random.default_rng(0)
    designs, stakes = random.normal(size=(12, 2, 5)), random.uniform(0.1, 3, 5)
    evidence = designs.transpose(0, 2, 1) @ designs

    def doubt(images):
        return stakes @ np.linalg.inv(np.eye(5) + evidence[images].sum(0)).diagonal()

    ranking = greedy(torch.from_numpy(evidence), torch.from_numpy(stakes), steps=6).tolist()
    assert sorted(ranking) == list(range(12))
    for step in range(6):
        assert ranking[step] == min(ranking[step:], key=lambda image: doubt([*ranking[:step], image]))


def test_a_copy_of_a_chosen_image_loses_to_a_weaker_but_different_one():
    evidence = torch.tensor([[9.0, 0], [9, 0], [0, 2]]).diag_embed()
    assert greedy(evidence, torch.ones(2), steps=100).tolist() == [0, 2, 1]
