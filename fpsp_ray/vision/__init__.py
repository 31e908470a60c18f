"""Frozen networks that read images."""
