format: 1
name: small
simulated: true
defaults:
  features.model: colour
  backbone.model: colour
  salgan.encoder: random
  salgan.steps: 2
  train.steps: 12
  readout.steps: 6
boxes: boxes.npy
subjects:
- '1'
- '2'
- '3'
- '4'
- '5'
images:
- name: scene0000.png
  file: images/scene0000.png
  size:
  - 320
  - 240
  sigma: 14.0
- name: scene0001.png
  file: images/scene0001.png
  size:
  - 320
  - 240
  sigma: 14.0
- name: scene0002.png
  file: images/scene0002.png
  size:
  - 320
  - 240
  sigma: 14.0
- name: scene0003.png
  file: images/scene0003.png
  size:
  - 320
  - 240
  sigma: 14.0
- name: scene0004.png
  file: images/scene0004.png
  size:
  - 320
  - 240
  sigma: 14.0
- name: scene0005.png
  file: images/scene0005.png
  size:
  - 320
  - 240
  sigma: 14.0
