"""Language models of real shapes with random weights, made in seconds: in memory, and as GGUF files for llama.cpp."""

import math

import gguf
import numpy as np

import shadergrad as sg
from shadergrad.llm.checkpoint import Checkpoint, StoredWeight
from shadergrad.llm.config import config_from
from shadergrad.llm.loading import model_from
from tests.llm.gguf_writing import finish, renamer, start

_FIELDS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "num_key_value_heads",
    "intermediate_size",
    "vocab_size",
    "tie_word_embeddings",
)
SHAPES = {
    "tiny": (2, 64, 4, 2, 128, 256, True),
    "135M": (30, 576, 9, 3, 1536, 49152, True),  # SmolLM2
    "1B": (16, 2048, 32, 8, 8192, 128256, True),  # Llama 3.2
    "8B": (32, 4096, 32, 8, 14336, 128256, False),  # Llama 3.1
}
_TILE = 32 * 4099  # whole groups, and a prime number of them, so that rows differ


def config_of(shape):
    settings = {"model_type": "llama", "max_position_embeddings": 8192, "rms_norm_eps": 1e-5}
    return config_from(settings | dict(zip(_FIELDS, SHAPES[shape], strict=True)))


def _tile(columns):
    return np.random.default_rng(columns).standard_normal(_TILE, np.float32) / math.sqrt(columns)


def _tiled(tile, shape):
    count = math.prod(shape)
    return np.tile(tile, -(-count // tile.size))[:count].reshape(shape)


def _packed(shape, bits, dtype):
    """In the format of `quantize`, without its time."""
    codes = np.random.default_rng(0).integers(0, 2**bits, _TILE, np.uint8)
    reach = math.sqrt(3 / shape[1])
    scales, offsets = (np.full((shape[0], shape[1] // 32), x, sg.bfloat16) for x in (2 * reach / (2**bits - 1), -reach))
    return sg.nn.PackedWeight(_tiled(codes, shape), scales, offsets, bits=bits, group_size=32, dtype=dtype)


def random_model(shape, bits=None, dtype=sg.float16, context=None):
    """On the current device. Matrices of one shape have the same values, but each has its own memory."""
    config, made = config_of(shape), {}

    def read(size, dtype):
        if len(size) == 1:
            return np.ones(size, dtype)
        if size not in made:
            made[size] = _packed(size, bits, dtype) if bits else _tiled(_tile(size[1]).astype(dtype), size)
        return sg.tree_map(lambda words: sg.asarray(words.numpy()), made[size]) if bits else made[size]

    weights = {
        name: StoredWeight(size, lambda dtype, size=size: read(size, dtype)) for name, size in config.weight_shapes()
    }
    return model_from(Checkpoint(config, weights, dtype), None, dtype, context)


def write_random_gguf(path, shape, bits=None):
    """F16, or for 4 bits Q4_0, with no tokenizer."""
    config, kind = config_of(shape), gguf.GGMLQuantizationType["Q4_0" if bits else "F16"]
    writer, renamed, made = start(path, config), renamer(config), {}
    writer.add_tokenizer_model("none")
    for name, size in config.weight_shapes():
        if len(size) == 1:
            writer.add_tensor(renamed(name), np.ones(size, np.float32))
            continue
        if size not in made:
            tile = gguf.quantize(_tile(size[1]), kind)
            made[size] = _tiled(tile, gguf.quant_shape_to_byte_shape(size, kind) if bits else size)
        writer.add_tensor(renamed(name), made[size], raw_dtype=kind)
    finish(writer)
    return path
