description: Every system of the paper's Table 2, beside the universal map and our own method.
adapt: true
shots: 100
selection: ais
tau: 0.7
cases:
  - method: [fpsp, uniform, bayes]
    protocol: [seen, unseen]
  # The paper's τ may admit nobody, so FPSP also gets a rule that always finds neighbours.
  - { method: fpsp, tau: 0, blend.nearest: 3, protocol: [seen, unseen] }
  - { method: fpsp, selection: [isvf, ispsm] }
  # These never see gaze on the test image, so only `unseen` is a fair match.
  - method: [center, itti, gbvs, signature, salgan]
    protocol: unseen
  - method: [baseline1, baseline2]
    selection: [isvf, ispsm, ais]
    protocol: unseen
