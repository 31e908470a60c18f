description: In what order, and for how long, will a new viewer look? (ISP-SENet's comparison, given its split.)
adapt: true
metrics: scanpath
method: scanpath
selection: random
fit: [own, other]
cases:
  - { protocol: unseen, shots: [0, 1, 5, 10], draw: [0, 1, 2] }
  # With the pool's paths on the test image. This is all that a dataset without images allows.
  - { protocol: seen, shots: [0, 10] }
  - { protocol: seen, method: replay, draw: [0, 1, 2] }
