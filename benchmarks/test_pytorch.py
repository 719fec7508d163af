"""The PyTorch front end: `torch.compile` beside our ONNX path, and a GPT's training step beside PyTorch CUDA."""

import copy
import functools
import gc

import pytest
import torch

import shadergrad as sg
import shadergrad.pytorch
from benchmarks import models
from benchmarks.measuring import on_device, sized, torch_on_cuda
from benchmarks.test_models import TOLERANCE, runner
from tests.architectures import GPT
from tests.support import counting, using


def compiled_runner(name, batch):
    module, x = models.module_of(name), torch.from_numpy(models.sample(name, batch))
    if name == "BERT":  # transformers' default, which the file lacks only for the exporter's sake
        module = copy.deepcopy(module)
        module.bert.set_attn_implementation("sdpa")
    return functools.partial(torch.no_grad()(torch.compile(module, backend="shadergrad", dynamic=False)), x)


RUNNERS = {"ONNX file": runner, "torch.compile": compiled_runner}


@pytest.mark.parametrize("route", RUNNERS)
@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("name", ["ResNet-50", "BERT"])
def test_inference(bench, report, name, batch, route):
    work = f"{name} from PyTorch, batch {batch}"
    with using("webgpu"):
        run = RUNNERS[route](name, batch)
        bench(work, route, run, expected=models.expected(name, batch), tolerance=TOLERANCE)
        with counting() as change:
            run()
    report(f"{work}: launches", route, change.launches, "")


RATE, LOSS_TOLERANCES = 1e-3, {None: 1e-4, "bfloat16": 2e-3}


def gpt():
    """The module, its ids and its targets."""
    torch.manual_seed(0)
    module = GPT(*sized((), (1, 32, 2, 16, 64)))
    ids = torch.randint(module.tokens.num_embeddings, (sized(16, 2), module.positions.num_embeddings + 1))
    return module, ids[:, :-1].contiguous(), ids[:, 1:].contiguous()


def work(autocast):
    return f"GPT training step, {autocast or 'float32'}"


def torch_trainer(device, autocast=None):
    module, *batch = (item.to(device) for item in gpt())
    optimizer = torch.optim.AdamW(module.parameters(), RATE, weight_decay=0.01)

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bool(autocast)):
            loss = module(*batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


@functools.cache
def third_loss():
    step = torch_trainer("cuda" if torch.cuda.is_available() else "cpu")
    return [step().item() for _ in range(3)][-1]


@pytest.mark.parametrize("autocast", LOSS_TOLERANCES)
def test_gpt_in_pytorch(bench, report, autocast):
    torch_on_cuda(report, work(autocast), "PyTorch CUDA")
    checks = {"expected": third_loss(), "tolerance": LOSS_TOLERANCES[autocast]}
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    step = torch_trainer("cuda", autocast)
    step(), step()
    bench(work(autocast), "PyTorch CUDA", step, wait=torch.cuda.synchronize, calls=4, **checks)
    report(f"{work(autocast)}: memory", "PyTorch CUDA, allocated", torch.cuda.max_memory_allocated() / 2**20, "MiB")


@functools.cache
def converted():
    module, *batch = gpt()
    with sg.options(device="cpu"):
        return sg.pytorch.convert(module, batch), [x.int().numpy() for x in batch]


def held_bytes():
    return sg.stats().bytes_in_use + sg.stats().bytes_pooled


@pytest.mark.parametrize(("backend", "autocast"), [("webgpu", None), ("vulkan", None), ("vulkan", "bfloat16")])
def test_gpt_converted(bench, report, backend, autocast):
    checks = {"expected": third_loss(), "tolerance": LOSS_TOLERANCES[autocast]}
    with using(backend, autocast=autocast):
        gc.collect()
        sg.empty_cache()
        before = held_bytes()
        model, batch = sg.tree_map(lambda x: on_device(x.numpy()), converted()[0]), map(on_device, converted()[1])
        optimizer = sg.optim.AdamW(model, RATE, weight_decay=0.01)

        @sg.jit
        def step(ids, targets):
            loss, gradients = sg.value_and_grad(lambda model: model(ids, targets))(model)
            optimizer.update(model, gradients)
            return loss

        run = functools.partial(step, *batch)
        run(), run()
        bench(work(autocast), backend, run, calls=sized(4, 1), **checks)
        report(f"{work(autocast)}: memory", f"{backend}, with its pool", (held_bytes() - before) / 2**20, "MiB")
        with counting() as change:
            run()
        report(f"{work(autocast)}: launches", backend, change.launches, "")
