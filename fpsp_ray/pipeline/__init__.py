"""Stages, their keys, the cache, the store, and an outcome."""
