"""Programs of any length, in the shapes that have made tracing slow. Each takes a (2, 4) tensor and a step count."""

import numpy as np

import shadergrad as sg
from shadergrad import nn


def chain(x, steps):
    for _ in range(steps):
        x = x * 0.5 + 1
    return x


def constant_chain(x, steps):
    t = sg.asarray(np.zeros(4, np.float32))
    for _ in range(steps):
        t = t + 0.01
        x = x + t
    return x


def constants_that_python_reads(x, steps):
    t = sg.zeros(())
    for _ in range(steps):
        t = t + 1
        x = x + (t * 0.5).item()
    return x


def reshapes(x, steps):
    total = x
    for _ in range(steps):
        x = x.reshape(2, 4)
        total = total / x
    return total


def fan(x, steps):
    return sg.stack([x * float(step) for step in range(steps)]).sum(0)


def live_values(x, steps):
    values = [x]
    for _ in range(steps):
        values.append(values[-1][::-1])
    for value in reversed(values):
        x = x[:, ::-1] + value
    return x


def recurrent(x, steps):
    w = sg.asarray(np.eye(4, dtype=np.float32))
    for _ in range(steps):
        x = sg.tanh(x @ w)
    return x


def convolutions(x, steps):
    w, scale = sg.asarray(np.ones((2, 2, 1, 1), np.float32)), sg.ones((2, 1, 1))
    y = x.reshape(1, 2, 2, 2)
    for _ in range(steps):
        scale = sg.minimum(scale, 0.5)
        y = nn.conv2d(y, w) * scale
    return y.reshape(2, 4)


def scales_after_a_convolution(x, steps):
    w = sg.asarray(np.ones((2, 2, 1, 1), np.float32))
    y = nn.conv2d(x.reshape(1, 2, 2, 2), w)
    for _ in range(steps):
        y = y * 1.0001
    return nn.conv2d(y, w).reshape(2, 4)


def attention(x, steps):
    weights = [sg.asarray(np.eye(4, dtype=np.float32) * scale) for scale in (0.5, 0.25, 1)]
    for _ in range(steps):
        q, k, v = (x @ w for w in weights)
        x = nn.softmax(q @ k.T * 0.5) @ v
    return x


def assignments(x, steps):
    x = x + 0
    for step in range(steps):
        x[step % 2] = x[1 - step % 2] * 0.5
    return x


def _gradient_of(program):
    return lambda x, steps: sg.grad(lambda x: program(x, steps).sum())(x)


# Each with the operations that one step traces.
PROGRAMS = {
    "chain": (chain, 2),
    "constant chain": (constant_chain, 2),
    "constants that Python reads": (constants_that_python_reads, 3),
    "reshapes": (reshapes, 2),
    "fan": (fan, 2),
    "live values": (live_values, 3),
    "convolutions": (convolutions, 3),
    "scales after a convolution": (scales_after_a_convolution, 1),
    "attention": (attention, 20),
    "assignments": (assignments, 5),
    "gradient of a recurrence": (_gradient_of(recurrent), 12),
    "gradient of a fan": (_gradient_of(fan), 4),
}


def of_length(name, operations):
    program, per_step = PROGRAMS[name]
    return lambda x: program(x, operations // per_step)
