"""Columns and targets to arrays: fit once, replay later."""
