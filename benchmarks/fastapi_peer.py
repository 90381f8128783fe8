"""ONNX Runtime behind FastAPI, for a model with one input: PEER_MODEL names its file.

It is tuned as an experienced user would: no thread pool, no validation and no response model.
"""

import json
import os

import numpy as np
import onnxruntime
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
input_name = session.get_inputs()[0].name
output_names = [port.name for port in session.get_outputs()]


async def predict(request: Request) -> Response:
    rows = np.array(json.loads(await request.body())["inputs"], np.float32)
    results = session.run(None, {input_name: rows})
    outputs = {name: array.tolist() for name, array in zip(output_names, results, strict=True)}
    return Response(json.dumps({"outputs": outputs}), media_type="application/json")


app = FastAPI()
app.add_api_route("/v1/models/net:predict", predict, methods=["POST"])
