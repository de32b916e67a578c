"""A trained model: predict, save, load. It never imports the engine, and so never JAX."""
