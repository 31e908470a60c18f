"""Tensors in, tensors out: maps, metrics, the network, selection and the personalizers."""
