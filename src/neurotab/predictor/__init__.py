"""Encoders, packs and their blend: all that lies between parsed cells and a prediction."""
