"""Recipes, starting weights, the forward pass and the losses."""
