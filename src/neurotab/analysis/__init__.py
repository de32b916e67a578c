"""Checks, explanations, thresholds and drift."""
