"""OpenVINO, without the module through which it and NNCF report their use."""

import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov

__all__ = ["ov"]
