"""The paper's other systems: three classic saliency models, and its two baselines."""
