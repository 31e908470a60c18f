description: Which similarity threshold should FPSP use, and does it beat the universal map?
adapt: true
method: [fpsp, uniform]
selection: ais
shots: 100
tau: auto # 0, the paper's 0.7, and steps of 0.025 over the range where this dataset's β lies
