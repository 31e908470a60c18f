"""The list of built-ins. Each is imported only when a run needs it."""

from fpsp_ray.core.settings import Section
from fpsp_ray.methods.bayes import Bayes
from fpsp_ray.methods.fpsp import Blend, Network, Train
from fpsp_ray.methods.salgan import Salgan
from fpsp_ray.methods.scanpath import Scanpath

METHODS = {
    "usm": "fpsp_ray.methods.universal:usm",
    "uniform": "fpsp_ray.methods.fpsp.blend:uniform",
    "fpsp": "fpsp_ray.methods.fpsp.blend:fpsp",
    "bayes": "fpsp_ray.methods.bayes.model:bayes",
    "scanpath": "fpsp_ray.methods.scanpath.model:scanpath",
    "replay": "fpsp_ray.methods.replay:replay",
    "embedding": "fpsp_ray.methods.embedding:embedding",
    "mixture": "fpsp_ray.methods.mixture:mixture",
    "center": "fpsp_ray.methods.universal:center",
    "itti": "fpsp_ray.methods.baselines.classic:itti",
    "gbvs": "fpsp_ray.methods.baselines.classic:gbvs",
    "signature": "fpsp_ray.methods.baselines.classic:signature",
    "salgan": "fpsp_ray.methods.salgan.model:salgan",
    "folder": "fpsp_ray.methods.universal:folder",
    "baseline1": "fpsp_ray.methods.baselines.transfer:baseline1",
    "baseline2": "fpsp_ray.methods.baselines.transfer:baseline2",
}
STRATEGIES = {
    "ais": "fpsp_ray.methods.strategies:ais",
    "isvf": "fpsp_ray.methods.strategies:isvf",
    "ispsm": "fpsp_ray.methods.strategies:ispsm",
    "random": "fpsp_ray.methods.strategies:random",
    "informative": "fpsp_ray.methods.bayes.informative:informative",
}
# What any function may ask for by name.
LAYERS = {
    "features": "fpsp_ray.vision.features:features",
    "tokens": "fpsp_ray.vision.backbone:tokens",
    "detections": "fpsp_ray.vision.detector:detections",
    "predicted": "fpsp_ray.methods.fpsp.training:predicted",
    "agreement": "fpsp_ray.methods.fpsp.blend:agreement",
    "saliency": "fpsp_ray.methods.readout:saliency",
    "recorded_usm": "fpsp_ray.methods.universal:recorded_usm",
    "center_prior": "fpsp_ray.methods.universal:center_prior",
    "usual_path": "fpsp_ray.methods.universal:usual_path",
}
# The hyperparameters of built-ins have sections of their own, so that a typo is refused before torch is imported.
SECTIONS: dict[str, type[Section]] = {
    "network": Network,
    "train": Train,
    "blend": Blend,
    "bayes": Bayes,
    "scanpath": Scanpath,
    "salgan": Salgan,
}

DEFAULT_METHOD, DEFAULT_STRATEGY = "fpsp", "ais"
STUDY_DEFAULTS = {"method": "mixture", "selection": "random"}
# A study of one of these methods also fits another, for its scanpaths.
STUDY_PATHS = {"mixture": "scanpath", "bayes": "scanpath"}
# On gaze alone, these switches are off, and these strategies give way to others.
NEED_IMAGES = "network.image", "bayes.meaning", "scanpath.meaning"
STAND_INS = {"ais": "ispsm"}
