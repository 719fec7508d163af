"""Batch inference on a Dask cluster, with one device for each worker.

    python examples/dask_inference.py model.onnx inputs.npy outputs.npy --devices webgpu:0 webgpu:1

That starts a local cluster, and needs `pip install distributed`. For several machines, start one worker a GPU with
`SHADERGRAD_DEVICE=webgpu:0 dask worker ADDRESS --nthreads 1`, and pass `--scheduler ADDRESS` instead.
"""

import argparse
from collections import Counter
from contextlib import ExitStack

import numpy as np
from distributed import Client, LocalCluster, get_worker

import shadergrad as sg


def use_device(device):
    sg.configure(device=device)


def assign_devices(client, devices):
    for worker, device in zip(sorted(client.nthreads()), devices, strict=True):
        client.run(use_device, device, workers=[worker])


def run_batch(model, batch):
    """Runs on a worker. Dask keeps the worker's copy of the model, and with it the model's traces."""
    result = model.run({model.inputs[0].name: batch})[model.outputs[0].name]
    return result.numpy(), f"{result.device} at {get_worker().address}"


def infer(client, model, inputs, batch_size):
    """The model's first output for every row of `inputs`, and how many batches each device ran."""
    shared = client.scatter(model, broadcast=True, hash=False)  # pickled once, not for each batch
    batches = client.scatter([inputs[at : at + batch_size] for at in range(0, len(inputs), batch_size)], hash=False)
    results, places = zip(*client.gather([client.submit(run_batch, shared, batch) for batch in batches]), strict=True)
    return np.concatenate(results), Counter(places)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an ONNX model with one input, whose first axis is a free batch")
    parser.add_argument("inputs", help="a .npy file")
    parser.add_argument("outputs", help="the .npy file to write")
    parser.add_argument("--batch-size", type=int, default=32)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--devices", nargs="+", help="start a local worker for each")
    where.add_argument("--scheduler", help="the address of a running cluster")
    arguments = parser.parse_args()
    model, inputs = sg.onnx.load(arguments.model), np.load(arguments.inputs)  # loading starts no device
    if arguments.batch_size < 1 or not inputs.ndim or not len(inputs):
        parser.error("the batch size and the number of inputs must be at least 1")
    with ExitStack() as stack:
        cluster = arguments.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=len(arguments.devices), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
        )
        client = stack.enter_context(Client(cluster))
        if arguments.devices:
            assign_devices(client, arguments.devices)
        outputs, places = infer(client, model, inputs, arguments.batch_size)
    np.save(arguments.outputs, outputs)
    for place, count in sorted(places.items()):
        print(f"{count} batches on {place}")


if __name__ == "__main__":  # Dask spawns its workers, which import this file
    main()
