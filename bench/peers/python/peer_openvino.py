"""OpenVINO's side of each row, compiled for the row's shape and for latency."""

from typing import Any

from quiet_openvino import ov
from worker import Job, floats, forward, integers, order, serve


def run(x: Any) -> Job:
    core = ov.Core()
    model = core.read_model(order["Model"])
    model.reshape(list(x.shape))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": order["Threads"],
        # It would otherwise compute in bfloat16 where the processor can.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.get_input_tensor().data[...] = x
    out = request.get_output_tensor().data

    def step() -> Any:
        request.infer(share_outputs=True)
        return out

    return forward(step)


def encode(*shape: int) -> Job:
    return run(integers(1, 30000, *shape))


def classify(*shape: int) -> Job:
    return run(floats(1, *shape))


def vit(*shape: int) -> Job:
    return classify(*shape)


if __name__ == "__main__":
    serve(ov.__version__.partition("-")[0], globals())
