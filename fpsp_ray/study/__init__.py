"""Predicting for a new participant: select, personalize, predict."""
