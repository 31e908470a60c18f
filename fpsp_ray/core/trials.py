"""One viewer's trials, and the two ways to score predictions on them: compiled on the CPU, and in torch on a GPU."""

import torch
from torch import Tensor

from fpsp_ray.core.fixation_metrics import auc_judd, information_gain, nss
from fpsp_ray.core.maps import FLAT, finish
from fpsp_ray.core.metrics import cc, kldiv, sim
from fpsp_ray.core.scenes import Scenes

BLENDED_VALUES = 2**24  # in the maps that torch scores at once


class Trials:
    """What one viewer did on the m images of a chunk that they saw."""

    def __init__(self, recorded: Scenes, viewer: int, floor: float, device: torch.device) -> None:
        self.floor = float(floor)
        self.images = recorded["viewed"][:, viewer].nonzero()[:, 0]

        def seen(maps: Tensor) -> Tensor:
            return maps.index_select(0, self.images).to(device, torch.float32)

        self.gaze = seen(recorded["gaze"][:, viewer])
        self.fixations: tuple[Tensor, ...] = ()  # the hits, and the baseline of the information gain
        if "hits" in recorded:
            self.fixations = seen(recorded["hits"][:, viewer]), finish(seen(recorded["center_prior"]), floor)

    def scores(self, weights: Tensor, bases: Tensor) -> Tensor:
        """(m, R, metrics) of the predictions `weights` (R, K) on the chunk's `bases` (n, K, cells)."""
        return self.compiled(weights, bases) if bases.is_cpu else self.plain(weights, bases)

    def compiled(self, weights: Tensor, bases: Tensor) -> Tensor:
        from fpsp_ray.core.kernel import ROWS, fixation_scores, map_scores  # Numba is slow to import

        scratch = bases.new_empty(ROWS, bases.shape[2])  # torch aligns it for the widest vectors
        given = weights.numpy(), bases.numpy(), self.images.numpy(), self.floor, scratch.numpy()
        found = torch.from_numpy(map_scores(*given, self.gaze.flatten(1).numpy()))
        if not self.fixations:
            return found
        on_fixations = fixation_scores(*given, *(maps.flatten(1).numpy() for maps in self.fixations))
        return torch.cat([found, torch.from_numpy(on_fixations)], 2)

    def plain(self, weights: Tensor, bases: Tensor) -> Tensor:
        """In float64, because the order of torch's sums depends on how many maps it is given."""
        bases = bases[self.images].double()
        blocks = weights.double().split(max(1, BLENDED_VALUES // self.gaze.numel()))
        return torch.cat([self._metrics((block @ bases).unflatten(2, self.gaze.shape[1:])) for block in blocks], 1)

    def _metrics(self, blended: Tensor) -> Tensor:
        """From (m, R, H, W)."""
        maps, gaze = finish(blended, self.floor), self.gaze[:, None].double()
        varies = maps.std((2, 3)) > FLAT / gaze[0].numel()
        found = [cc(maps, gaze) * varies, sim(maps, gaze), kldiv(maps, gaze)]
        if self.fixations:
            hits, baseline = (own[:, None] for own in self.fixations)
            # Cells that differ only beyond float32 are ties. NaN has no place in their order.
            area = auc_judd(maps.float().nan_to_num(), hits)
            found += [nss(maps, hits) * varies, area, information_gain(maps, baseline, hits)]
        return torch.stack(found, 2).float().where(blended.sum((2, 3)).isfinite()[..., None], torch.inf)
