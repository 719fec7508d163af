"""Published models, unchanged, beside eager PyTorch. `strict` makes any fallback an error."""

import re

import pytest
import torch

import shadergrad as sg
from tests.architectures import DiffusionUNet, randomised
from tests.onnx.real_models import SENTENCES, from_hub, photos
from tests.pytorch.torchvision_models import SHAPES, torchvision_model
from tests.support import assert_close, counting

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("webgpu")]

TOLERANCE = 1e-3


@pytest.fixture(autouse=True)
def _for_inference():
    with torch.no_grad():
        yield


def pretrained(kind, name):
    import transformers

    from_hub(name, "config.json")  # which skips the test where there is no hub
    return getattr(transformers, kind).from_pretrained(name)


def tokenized(name, sentences):
    return dict(pretrained("AutoTokenizer", name)(list(sentences), padding=len(sentences) > 1, return_tensors="pt"))


def pictures(batch, height, width):
    return torch.from_numpy(photos(batch, height, width)["x"])


def assert_as_in_eager(model, fields, *args, **kwargs):
    """With `fullgraph`, no part stays in PyTorch unseen."""
    expected = model(*args, **kwargs)
    with counting() as change:
        result = torch.compile(model, backend="shadergrad", fullgraph=True)(*args, **kwargs)
    assert change.launches and not change.fallbacks
    for ours, theirs in [(result[field], expected[field]) for field in fields] or [(result, expected)]:
        assert_close(ours, theirs, TOLERANCE)


def assert_generates_as_in_eager(model, compiled_parts, **settings):
    settings |= {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(**settings)
    for part in compiled_parts:
        part.compile(backend="shadergrad", fullgraph=True)
    with counting() as change:
        result = model.generate(**settings)
    assert result.sequences.tolist() == expected.sequences.tolist()
    assert_close(torch.stack(result.logits), torch.stack(expected.logits), TOLERANCE)
    assert change.launches and not change.fallbacks
    return change.traces


def test_bert():
    name = "google-bert/bert-base-uncased"
    model = pretrained("BertModel", name)
    assert_as_in_eager(model, ["last_hidden_state", "pooler_output"], **tokenized(name, SENTENCES[:2]))


def test_gpt2_generates():
    name = "openai-community/gpt2"
    model = pretrained("GPT2LMHeadModel", name)
    traces = assert_generates_as_in_eager(model, [model], **tokenized(name, SENTENCES[:1]), max_new_tokens=8)
    assert traces <= 3  # not one for each length


def test_whisper_generates():
    name = "openai/whisper-tiny"
    model, seconds = pretrained("WhisperForConditionalGeneration", name), torch.arange(32000) / 16000
    sound = torch.sin(2000 * seconds * (1 + seconds)) * torch.sin(9 * seconds)
    features = pretrained("AutoFeatureExtractor", name)(sound.numpy(), sampling_rate=16000, return_tensors="pt")
    parts = [model, model.get_encoder()]
    assert_generates_as_in_eager(model, parts, **features, language="en", min_new_tokens=4, max_new_tokens=4)


def test_vit():
    model = pretrained("ViTForImageClassification", "google/vit-base-patch16-224")
    assert_as_in_eager(model, ["logits"], pictures(1, 224, 224))


# From timm's names for a ResNet's tensors to transformers'.
_RESNET_NAMES = {
    r"model\.(conv|bn)1": r"model.embedder.embedder.\1",
    r"layer(\d)\.": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers.",
    r"\.(conv|bn)(\d)": lambda match: f".layer.{int(match[2]) - 1}.{match[1]}",
    r"downsample\.0": "shortcut.conv",
    r"downsample\.1": "shortcut.bn",
    r"\.conv\.": ".convolution.",
    r"\.bn\.": ".normalization.",
}


def detr():
    """The published weights, with transformers' own ResNet-50 in place of timm's, which needs torchvision."""
    import transformers
    from safetensors.torch import load_file

    name = "facebook/detr-resnet-50"
    weights = load_file(from_hub(name, "model.safetensors"))
    for pattern, new in _RESNET_NAMES.items():
        weights = {re.sub(pattern, new, key) if "backbone" in key else key: x for key, x in weights.items()}
    backbone = transformers.ResNetConfig(out_indices=[1, 2, 3, 4])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    assert not report["missing_keys"]
    return model


def test_detr():
    model = detr()
    assert_as_in_eager(model, ["logits", "pred_boxes"], pictures(1, 96, 128))


def test_resnet50():
    model = pretrained("ResNetForImageClassification", "microsoft/resnet-50")
    assert_as_in_eager(model, ["logits"], pictures(1, 96, 128))


@pytest.mark.gpu
def test_a_diffusion_unet():
    model = randomised(DiffusionUNet(16))
    arguments = torch.randn(2, 3, 16, 16), torch.tensor([3, 870]), torch.randn(2, 5, 32)
    assert_as_in_eager(model, [], *arguments)
    converted = sg.jit(sg.pytorch.convert(model, arguments))
    assert_close(converted(*map(sg.asarray, arguments)), model(*arguments), TOLERANCE)


@pytest.mark.gpu
@pytest.mark.parametrize("name", SHAPES)
def test_torchvision(name):
    assert_as_in_eager(torchvision_model(name), [], torch.randn(1, *SHAPES[name][1]))
