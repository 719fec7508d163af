"""Each family's mathematics, against transformers."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.llm.config import HEAD, config_from
from tests.llm.backends import in_turn
from tests.llm.models import (
    FAMILIES,
    LLAMA3_SCALING,
    SMALL,
    YARN,
    greedy_tokens,
    ids_of,
    logits_of,
    random_weights,
    reference,
    some_ids,
    transformers_model,
    write_folder,
)
from tests.support import assert_close

pytestmark = pytest.mark.slow  # transformers takes seconds to import


@pytest.mark.gpu
@in_turn(["family"], zip(FAMILIES))
def test_logits_and_greedy_tokens_are_those_of_transformers(family, any_backend, tmp_path):
    prompt, expected = some_ids(21), reference(family)
    model = sg.llm.load(write_folder(tmp_path, **FAMILIES[family]))
    assert_close(model.logits(prompt), logits_of(expected, prompt), 1e-4)
    assert ids_of(model.generate(prompt[::-1], max_tokens=6)) == greedy_tokens(expected, prompt[::-1], 6)


@pytest.mark.gpu
@in_turn(("bits", "dtype"), [(None, "float16"), (4, "float32"), (None, "bfloat16"), (8, "float16")])
def test_fewer_bits_give_the_logits_of_the_rounded_weights(bits, dtype, any_backend, tmp_path):
    weights = random_weights(SMALL)
    for name, x in weights.items():
        if bits and x.ndim == 2:
            weights[name] = sg.nn.quantize(x, max(bits, 5) if name == HEAD else bits).dequantize().numpy()
    prompt, model = some_ids(9), sg.llm.load(write_folder(tmp_path), bits=bits, dtype=dtype)
    assert model.nbytes < sum(x.size for x in weights.values()) * ((bits or 15) + 1.5) / 8
    (first, second) = ids_of(model.generate(prompt, max_tokens=2))
    expected = logits_of(transformers_model(SMALL, weights), [*prompt, first])
    tolerance = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}[dtype]
    assert model.dtype == dtype and model.logits(prompt).dtype == sg.float32
    assert_close(model.logits(prompt), expected[:-1], tolerance)
    assert_close(expected[[-2, -1], [first, second]], expected[-2:].max(1), tolerance)


LLAMA3 = LLAMA3_SCALING | {"original_max_position_embeddings": 8192}


@pytest.mark.parametrize(
    "spelling",
    [
        {"rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
        {"rope_theta": 500000, "rope_scaling": {"type": "llama3", **LLAMA3}},
        {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500000.0, **LLAMA3}, "rope_scaling": None},
        {
            "rope_parameters": {"rope_type": "default", "rope_theta": 500000.0},
            "rope_scaling": {"rope_type": "llama3", **LLAMA3, "original_max_position_embeddings": None},
            "max_position_embeddings": 8192,
        },
    ],
)
def test_llama3_scaling_in_each_spelling(spelling):
    frequencies = config_from(SMALL | spelling).rotary.frequencies
    np.testing.assert_allclose(frequencies, [1, 0.037606, 5.248e-4, 6.648e-6], rtol=2e-4)


@pytest.mark.parametrize(
    "scaling",
    [
        {},
        {"beta_fast": 16, "beta_slow": 2, "truncate": False},
        {"attention_factor": 0.5},
        {"mscale": 1.0, "mscale_all_dim": 0.7},
    ],
)
def test_yarn_at_a_real_size(scaling):
    from transformers import LlamaConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    scaling = YARN | {"original_max_position_embeddings": 32768, "rope_theta": 1e6} | scaling
    settings = SMALL | {"head_dim": 128, "max_position_embeddings": 131072, "rope_parameters": scaling}
    rotary, (frequencies, amplitude) = (
        config_from(settings).rotary,
        ROPE_INIT_FUNCTIONS["yarn"](LlamaConfig(**settings)),
    )
    np.testing.assert_allclose([*rotary.frequencies, rotary.amplitude], [*frequencies.tolist(), amplitude], rtol=1e-5)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "smollm3"])
@pytest.mark.parametrize("given", [{}, {"use_sliding_window": True, "sliding_window": 7}])
def test_a_silent_config_means_what_it_does_to_transformers(family, given):
    from transformers import AutoConfig

    sizes = {
        "vocab_size": 9,
        "hidden_size": 64,
        "intermediate_size": 8,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
    }
    settings = {"model_type": family, **sizes, **given}
    assert config_from(settings) == config_from(AutoConfig.for_model(**settings).to_dict())
