"""Errors, limits, array types and safe writes: what every other layer stands on."""
