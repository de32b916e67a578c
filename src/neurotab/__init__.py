"""Turn a table into a neural network that people can trust and use."""
