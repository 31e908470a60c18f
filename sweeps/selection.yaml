description: Does any way of choosing the images beat choosing them at random?
adapt: true
method: [fpsp, bayes]
shots: [5, 10, 20]
tau: median
cases:
  - selection: [ais, isvf, ispsm, informative]
  - selection: random
    draw: range(0, 20)
