description: Which parts matter? Each case removes or replaces one.
adapt: true
method: fpsp
selection: ais
shots: 100
tau: median
cases:
  - { name: fpsp }
  - { name: no deep supervision, network.deep_supervision: false }
  - { name: no residual on the USM, network.residual: false }
  - { name: no image input, network.image: false }
  - { name: no CNN, blend.maps: recorded }
  - { name: no threshold, tau: 0 }
  - { name: three nearest in place of the threshold, tau: 0, blend.nearest: 3 }
  - { name: no β weights, blend.weights: equal }
  - { name: no objects in AIS, selection: ispsm }
  - { name: the paper's optimiser, train.recipe: paper }
  - { name: another viewer's fit, fit: other }
  - { name: bayes, method: bayes }
  - { name: bayes with no shots, method: bayes, shots: 0 }
  - { name: bayes with the constant offset left out, method: bayes, bayes.shift: false }
  - { name: bayes with no offset, method: bayes, bayes.offset: false }
  - { name: bayes with no shape, method: bayes, bayes.shape: false }
  - { name: bayes with no space, method: bayes, bayes.space: false }
  - { name: bayes with no pool, method: bayes, bayes.pool: false }
  - { name: bayes with no meaning, method: bayes, bayes.meaning: false }
  - { name: bayes with another viewer's fit, method: bayes, fit: other }
