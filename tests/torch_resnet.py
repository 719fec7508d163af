"""ResNet-50 in plain PyTorch: the reference for examples/resnet.py, on the same weights."""

import torch.nn.functional as F


def torch_resnet50(weights, x):
    def layer(name, x, stride=1, padding=0):
        x = F.conv2d(x, weights[f"{name}.convolution.weight"], None, stride, padding)
        mean, var, scale, bias = (
            weights[f"{name}.normalization.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, var, scale, bias)

    x = F.max_pool2d(layer("resnet.embedder.embedder", x, 2, 3).relu(), 3, 2, 1)
    for stage, (blocks, first_stride) in enumerate([(3, 1), (4, 2), (6, 2), (3, 2)]):
        for block in range(blocks):
            name, stride = f"resnet.encoder.stages.{stage}.layers.{block}", 1 if block else first_stride
            y = layer(f"{name}.layer.1", layer(f"{name}.layer.0", x).relu(), stride, 1).relu()
            x = (layer(f"{name}.layer.2", y) + (x if block else layer(f"{name}.shortcut", x, stride))).relu()
    return F.linear(
        F.adaptive_avg_pool2d(x, 1).flatten(1), weights["classifier.1.weight"], weights["classifier.1.bias"]
    )
