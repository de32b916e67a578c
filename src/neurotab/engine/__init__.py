"""The compiled training loop. The only importer of JAX."""
