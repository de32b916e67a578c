"""Searching network designs, and blending the best with the default model."""
