"""Twenty of torchvision's architectures that no kernel was tuned for, with random weights."""

import pytest
import torch

_PICTURE = (3, 224, 224), (3, 64, 64)
# The usual shape of one sample, and a small one.
SHAPES = {
    **dict.fromkeys(["alexnet", "vgg11_bn", "squeezenet1_1", "resnet34", "resnext50_32x4d", "googlenet"], _PICTURE),
    **dict.fromkeys(["densenet121", "mobilenet_v3_small", "mnasnet0_5", "shufflenet_v2_x0_5"], _PICTURE),
    **dict.fromkeys(["efficientnet_b0", "regnet_x_800mf", "regnet_y_400mf", "convnext_tiny", "swin_t"], _PICTURE),
    **dict.fromkeys(["lraspp_mobilenet_v3_large", "fcn_resnet50"], _PICTURE),
    "inception_v3": ((3, 299, 299), (3, 96, 96)),
    "vit_b_32": ((3, 224, 224), (3, 224, 224)),
    "r2plus1d_18": ((3, 8, 112, 112), (3, 4, 32, 32)),
}


class _Segmenter(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x)["out"]


@torch.no_grad()
def torchvision_model(name):
    """In evaluation mode, from one tensor to one tensor."""
    torchvision = pytest.importorskip("torchvision")  # PyPI's needs the CUDA build of PyTorch
    torch.manual_seed(0)
    if name.startswith(("lraspp", "fcn")):
        model = _Segmenter(torchvision.models.get_model(name, weights_backbone=None))
    else:
        settings = {"init_weights": False, "aux_logits": False} if name in ("googlenet", "inception_v3") else {}
        model = torchvision.models.get_model(name, **settings)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():  # which would make any answer look right
            layer.reset_parameters()
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            layer.momentum = 1.0
            layer.bias.normal_(0.5, 0.1)
    model.train()(torch.randn(8, *SHAPES[name][1]))  # statistics that keep activations from vanishing
    return model.eval()
