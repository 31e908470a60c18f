description: τ, C and the strategy, chosen together on validation folds. Only the winner meets the test viewers.
adapt: true
search:
  trials: 40
  metric: CC
  pareto: false # true spreads the trials along the trade between accuracy and C
method: fpsp
selection: [ais, isvf, ispsm, random]
shots: [1, 2, 5, "range(10, 101, 10)"]
tau: auto
# List training settings to search them too, such as train.rate: [0.001, 0.005, 0.02]
