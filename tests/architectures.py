"""Well-known networks in plain PyTorch, with random weights, and their export to ONNX.

The default arguments give the published sizes. Tests pass smaller ones.
"""

import io
import warnings

import torch
import torch.nn.functional as F
from torch import nn


def randomised(module, seed=0):
    """Weights that keep activations near 1 through many layers, and batch norms that aren't the identity."""
    torch.manual_seed(seed)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        elif hasattr(layer, "reset_parameters"):
            layer.reset_parameters()
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(layer.weight, 0.8, 1.4)
            nn.init.normal_(layer.bias, 0, 0.1)
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.8, 1.2)
    return module.eval()


def export(module, example, free_axes=(0,), opset=17, **options):
    """The bytes of an ONNX model with the input "x"."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {"x": {axis: f"axis{axis}" for axis in free_axes}}
        torch.onnx.export(
            module, (example,), file, input_names=["x"], dynamic_axes=axes, opset_version=opset, dynamo=False, **options
        )
    return file.getvalue()


def _convolution(inputs, outputs, size=1, stride=1, groups=1, activation=nn.ReLU):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class _InvertedResidual(nn.Sequential):
    def __init__(self, inputs, outputs, stride, expansion):
        wide = inputs * expansion
        super().__init__(
            *([_convolution(inputs, wide, activation=nn.ReLU6)] if expansion > 1 else []),
            _convolution(wide, wide, 3, stride, wide, nn.ReLU6),
            _convolution(wide, outputs, activation=nn.Identity),
        )
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + super().forward(x) if self.has_shortcut else super().forward(x)


class MobileNetV2(nn.Sequential):
    # Expansion, channels, blocks and stride.
    STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))

    def __init__(self, width=1.0, classes=1000):
        inputs, last = int(32 * width), int(1280 * width)
        layers = [_convolution(3, inputs, 3, 2, activation=nn.ReLU6)]
        for expansion, channels, blocks, stride in self.STAGES:
            for block in range(blocks):
                layers.append(_InvertedResidual(inputs, int(channels * width), 1 if block else stride, expansion))
                inputs = int(channels * width)
        layers += [_convolution(inputs, last, activation=nn.ReLU6), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        super().__init__(*layers, nn.Dropout(0.2), nn.Linear(last, classes))


class UNet(nn.Module):
    def __init__(self, width=64, depth=4, classes=2):
        super().__init__()

        def double(inputs, outputs):
            return nn.Sequential(_convolution(inputs, outputs, 3), _convolution(outputs, outputs, 3))

        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(double, [3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * size, size, 2, 2) for size in widths[-2::-1])
        self.merge = nn.ModuleList(double(2 * size, size) for size in widths[-2::-1])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x):
        levels = []
        for block in self.down:
            levels.append(block(F.max_pool2d(levels[-1], 2) if levels else x))
        x = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([levels.pop(), up(x)], 1))
        return self.head(x)


class _EncoderBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width, 1e-6)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, 1e-6), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + self.projection(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(x)


class ViT(nn.Module):
    """ViT-B/16 by default."""

    def __init__(self, size=224, patch=16, width=768, depth=12, heads=12, classes=1000):
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, (size // patch) ** 2 + 1, width))
        self.blocks = nn.Sequential(*(_EncoderBlock(width, heads) for _ in range(depth)), nn.LayerNorm(width, 1e-6))
        self.head = nn.Linear(width, classes)
        self.reset_parameters()

    def reset_parameters(self):
        nn.init.normal_(self.token, std=0.02)
        nn.init.normal_(self.positions, std=0.02)

    def forward(self, x):
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.blocks(x + self.positions)[:, 0])


class _Suppress(torch.autograd.Function):
    """Exports as NonMaxSuppression. In PyTorch it gives only rows of the right form, so compare with ONNX Runtime."""

    @staticmethod
    def forward(context, boxes, scores, *limits):
        return torch.zeros(3, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph, *inputs):
        return graph.op("NonMaxSuppression", *inputs)


class SSD(nn.Module):
    """A single-shot detector on three scales: boxes, scores and labels of the survivors, best first."""

    SHAPES = ((1.0, 1.0), (1.4, 0.7), (0.7, 1.4))

    def __init__(self, width=64, classes=20):
        super().__init__()
        self.classes = classes
        self.stem = nn.Sequential(_convolution(3, width, 3, 2), _convolution(width, width, 3, 2))
        self.stages = nn.ModuleList(_convolution(width, width, 3, 2) for _ in range(3))
        self.heads = nn.ModuleList(nn.Conv2d(width, len(self.SHAPES) * (5 + classes), 3, 1, 1) for _ in range(3))

    def forward(self, x):
        x, boxes, logits = self.stem(x), [], []
        for level, (stage, head) in enumerate(zip(self.stages, self.heads, strict=True)):
            x, cell = stage(x), 8 << level
            batch, _, height, width = x.shape
            y = head(x).permute(0, 2, 3, 1).reshape(batch, height * width, len(self.SHAPES), -1)
            grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"), -1)
            anchors = torch.tensor(self.SHAPES) * 2 * cell
            centres = (grid.reshape(-1, 1, 2) + 0.5) * cell + 0.1 * y[..., :2] * anchors
            sizes = anchors * (0.2 * y[..., 2:4]).exp()
            boxes.append(torch.cat([centres - sizes / 2, centres + sizes / 2], -1).flatten(1, 2))
            logits.append(y[..., 4:].flatten(1, 2))
        boxes, scores = torch.cat(boxes, 1), torch.cat(logits, 1).softmax(-1)[..., 1:].transpose(1, 2)
        limits = torch.tensor([20]), torch.tensor([0.45]), torch.tensor([1.2 / (1 + self.classes)])
        image, label, box = _Suppress.apply(boxes, scores, *limits).unbind(1)
        best, order = scores[image, label, box].sort(descending=True)
        return boxes[image, box][order], best, label[order]


class _DecoderBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.norm1(x)).split(width, dim=2)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class GPT(nn.Module):
    """A decoder that gives its loss on the next tokens."""

    def __init__(self, layers=6, width=384, heads=6, length=256, vocabulary=8192):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(_DecoderBlock(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=False)

    def forward(self, ids, targets):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return F.cross_entropy(self.head(self.norm(self.blocks(x))).flatten(0, 1), targets.flatten())


class _TimedBlock(nn.Module):
    def __init__(self, inputs, outputs, time_width):
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(4, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))
        self.second = nn.Sequential(nn.GroupNorm(4, outputs), nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1))
        self.time, self.shortcut = nn.Linear(time_width, outputs), nn.Conv2d(inputs, outputs, 1)

    def forward(self, x, time):
        return self.shortcut(x) + self.second(self.first(x) + self.time(F.silu(time))[..., None, None])


class DiffusionUNet(nn.Module):
    """Predicts the noise in a picture, from the step's number and a prompt's embeddings."""

    def __init__(self, width=32):
        super().__init__()
        self.time = nn.Sequential(nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, 4 * width))
        self.stem, self.shrink = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, width, 3, 2, 1)
        sizes = (width, width), (width, 2 * width), (3 * width, width)
        self.down, self.middle, self.up = (_TimedBlock(*pair, 4 * width) for pair in sizes)
        self.attention = nn.TransformerDecoderLayer(2 * width, 4, 4 * width, batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, 3, 3, padding=1))

    def forward(self, x, steps, prompt):
        half = self.stem.out_channels // 2
        angles = steps[:, None].float() * 10000 ** (-torch.arange(half) / half)
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1))
        skip = self.down(self.stem(x), time)
        x = self.middle(self.shrink(skip), time)
        x = self.attention(x.flatten(2).mT, prompt).mT.reshape(x.shape)
        return self.head(self.up(torch.cat([F.interpolate(x, scale_factor=2), skip], 1), time))
