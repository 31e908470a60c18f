"""Draws the README's picture, from simulated gaze: `python docs/picture.py`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from fpsp_ray.api import Viewer, personalize
from fpsp_ray.data.demo import demo
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.images import read_image
from fpsp_ray.data.overlay import overlay
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.study.selecting import fit_study

POOL, TRAINING = 15, 140
CAPTION, GAP = 28, 8  # pixels

with TemporaryDirectory() as folder:
    dataset = demo(Path(folder))
    study = fit_study(dataset.subset(np.arange(POOL), np.arange(TRAINING)), {}, "picture", Scheduler(Path(folder)))
    own = dataset.fixations[dataset.fixations.subject == POOL]
    viewer = personalize(study, pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y}))

    # The first new image that has every kind of object, for a viewer who is not in the pool.
    image = next(i for i in range(TRAINING, len(dataset.images)) if {0, 1, 2} <= set(dataset.boxes[i, :, 4]))
    file, pixels = dataset.files[image], read_image(dataset.files[image])
    recorded = gaze(dataset.subset(np.array([POOL]), np.array([image])), study.manifest.grid)["gaze"][0, 0]
    tiles = {
        "A new image (simulated)": Image.fromarray(pixels),
        "The average viewer": overlay(pixels, Viewer.average(study).predict(file)),
        "This viewer, from ten other images": overlay(pixels, viewer.predict(file)),
        "Where they looked (simulated)": overlay(pixels, recorded.numpy()),
    }

height, width, _ = pixels.shape
picture = Image.new("RGB", (len(tiles) * (width + GAP) - GAP, CAPTION + height), "white")
for column, (name, tile) in enumerate(tiles.items()):
    picture.paste(tile, (column * (width + GAP), CAPTION))
    ImageDraw.Draw(picture).text((column * (width + GAP) + 2, 3), name, "black", font_size=18)
picture.save(Path(__file__).with_name("prediction.png"), optimize=True)
