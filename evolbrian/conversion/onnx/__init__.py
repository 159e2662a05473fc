"""The ONNX reader. It imports the `onnx` package only when it reads."""

from evolbrian.conversion.onnx.graph import read_onnx

__all__ = ["read_onnx"]
