"""Recipes, weights and their initialisation, the forward pass and the losses."""
