description: How many images must a new viewer look at? (The paper's Figure 12.)
adapt: true
method: [fpsp, bayes]
selection: [ais, isvf, ispsm, informative, random]
shots: [1, 2, 5, "range(10, 101, 10)"]
tau: median
cases:
  - {}
  - { method: bayes, shots: 0 } # what the model gains before it knows anything of the viewer
  - { method: bayes, selection: random, shots: [10, 100], bayes.shift: false } # and without the recording's offset
