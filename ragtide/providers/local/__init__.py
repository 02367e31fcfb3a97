"""The embedded models, on onnxruntime."""
