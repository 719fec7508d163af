"""The other runtimes. Each function gives a host-to-host callable for every setting worth trying."""

import copy
import functools

import numpy as np

# These hold for all of a process's sessions, so they can't be tried in turn.
_ONNX_RUNTIME_DEVICE = {
    "powerPreference": "high-performance",
    "validationMode": "disabled",
    "enableRobustness": "0",
    "maxNumPendingDispatches": "64",
}


class Missing(Exception):
    """The peer is not installed, or finds no GPU."""


@functools.cache
def _webgpu_provider():
    try:
        import onnxruntime
        import onnxruntime_ep_webgpu as provider
    except ImportError as error:
        raise Missing from error
    onnxruntime.set_default_logger_severity(3)
    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    return onnxruntime, [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.get_ep_name()]


def onnx_runtime_session(path, **settings):
    onnxruntime, devices = _webgpu_provider()
    if not devices:
        raise Missing
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices[:1], _ONNX_RUNTIME_DEVICE | settings)
    session = onnxruntime.InferenceSession(path, sess_options=options)
    if "WebGpuExecutionProvider" not in session.get_providers():  # it falls back to the CPU without a word
        raise Missing
    return session


def _captured(session, x, like):
    """A captured graph reads and writes fixed device buffers, so each run copies into and out of those."""
    onnxruntime, devices = _webgpu_provider()
    on_host = onnxruntime.OrtValue.ortvalue_from_numpy
    memory = devices[0].memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)

    def on_device(array):
        if hasattr(session, "create_ortvalue_from_shape_and_type"):
            return session.create_ortvalue_from_shape_and_type(array.shape, array.dtype, "webgpu")
        return onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, memory_info=memory)

    fed, result, binding = on_device(x), on_device(like), session.io_binding()
    binding.bind_ortvalue_input("x", fed)
    binding.bind_ortvalue_output("y", result)

    def run():
        onnxruntime.copy_tensors([on_host(x)], [fed])
        session.run_with_iobinding(binding)
        y = np.empty_like(like)
        onnxruntime.copy_tensors([result], [on_host(y)])
        return y

    return run


def onnx_runtime(path, x):
    for layout in ("NHWC", "NCHW"):
        session = onnx_runtime_session(path, preferredLayout=layout)
        yield layout, lambda session=session: session.run(None, {"x": x})[0]
        capturing = onnx_runtime_session(path, preferredLayout=layout, enableGraphCapture="1", enableInt64="1")
        yield f"{layout}, captured", _captured(capturing, x, session.run(None, {"x": x})[0])


def onnx_runtime_with_cache(model):
    """From feeds to outputs by name. All but the first output stay on the device, and may be fed back."""
    session = onnx_runtime_session(model)
    first, *others = names = [output.name for output in session.get_outputs()]

    def run(feeds):
        binding = session.io_binding()
        for name, value in feeds.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        binding.bind_output(first)
        for name in others:
            binding.bind_output(name, "webgpu")
        session.run_with_iobinding(binding)
        outputs = dict(zip(names, binding.get_outputs(), strict=True))
        return outputs | {first: outputs[first].numpy()}

    return run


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


def _graphed(torch, function, x):
    fed, graph = torch.from_numpy(x).cuda(), torch.cuda.CUDAGraph()
    with torch.inference_mode():
        function(fed)  # cuDNN picks its kernels outside the capture
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            result = function(fed)

    def run(_weights=function):  # the graph doesn't keep them alive
        fed.copy_(torch.from_numpy(x))
        graph.replay()
        return result.cpu().numpy()

    return run


def pytorch_cuda_graph(module, x):
    yield "", _graphed(*_on_cuda(module), x)


def pytorch_float16_cuda_graph(module, x):
    """The input and the result are float32, as ours are. The graph converts them."""
    torch, module = _on_cuda(module)
    for name, layout in {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}.items():
        in_half = {"dtype": torch.float16, "memory_format": layout}
        network = copy.deepcopy(module).to(**in_half)
        yield name, _graphed(torch, lambda x, network=network, in_half=in_half: network(x.to(**in_half)).float(), x)
