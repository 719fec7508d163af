"""The other runtimes. Each function gives a host-to-host callable for every setting worth trying."""

import copy
import functools

import numpy as np


class Missing(Exception):
    """The peer is not installed, or finds no GPU."""


@functools.cache
def _webgpu_provider():
    try:
        import onnxruntime
        import onnxruntime_ep_webgpu as provider
    except ImportError as error:
        raise Missing from error
    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    return onnxruntime, [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.get_ep_name()]


def onnx_runtime_session(path, **settings):
    onnxruntime, devices = _webgpu_provider()
    if not devices:
        raise Missing
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(devices[:1], {"powerPreference": "high-performance", **settings})
    session = onnxruntime.InferenceSession(path, sess_options=options)
    if "WebGpuExecutionProvider" not in session.get_providers():  # it falls back to the CPU without a word
        raise Missing
    return session


def onnx_runtime(path, x):
    # Graph capture is left out: it needs inputs and outputs that stay on the device.
    unchecked = {"validationMode": "disabled", "enableRobustness": "0"}
    for layout in ("NHWC", "NCHW"):
        for name, settings in (("checked", {}), ("unchecked", unchecked)):
            session = onnx_runtime_session(path, preferredLayout=layout, **settings)
            yield f"{layout}, {name}", lambda session=session: session.run(None, {"x": x})[0]


def ncnn_vulkan(convert, x):
    """`convert()` gives its two files. It takes one picture at a time."""
    try:
        import ncnn

        param, weights = convert()
    except ImportError as error:
        raise Missing from error
    if not ncnn.get_gpu_count():
        raise Missing
    for winograd in (True, False):
        net = ncnn.Net()
        net.opt.use_vulkan_compute, net.opt.use_winograd_convolution = True, winograd
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.load_param(param)
        net.load_model(weights)

        def one(picture, net=net):
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(picture))
                return np.array(extractor.extract("out0")[1])

        yield "Winograd" if winograd else "no Winograd", lambda one=one: np.stack([one(picture) for picture in x])


def _on_cuda(module):
    import torch

    if not torch.cuda.is_available():
        raise Missing
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch, copy.deepcopy(module).cuda()


def pytorch_eager(module, x):
    torch, module = _on_cuda(module)
    yield "", torch.inference_mode()(lambda: module(torch.from_numpy(x).cuda()).cpu().numpy())


def pytorch_cuda_graph(module, x):
    torch, module = _on_cuda(module)
    fed, graph = torch.from_numpy(x).cuda(), torch.cuda.CUDAGraph()
    with torch.inference_mode():
        module(fed)  # cuDNN picks its kernels outside the capture
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            result = module(fed)

    def run():
        fed.copy_(torch.from_numpy(x))
        graph.replay()
        return result.cpu().numpy()

    yield "", run
