"""What users touch: the Python API, the command line, scikit-learn, HTTP and ONNX."""
