"""Models of transformers, exported with their caches as inputs and outputs, as Optimum does it."""

import io
import warnings

import onnx
import torch
import transformers
from transformers.cache_utils import DynamicCache, EncoderDecoderCache

from tests.onnx.decoders import cache_names


def _exported(function, module, inputs, outputs):
    """`inputs` has each example by name, with the names of its free axes."""

    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.module = module

        def forward(self, *arguments):
            return function(*arguments)

    file, examples = io.BytesIO(), tuple(example for example, _ in inputs.values())
    axes = {name: free for name, (_, free) in inputs.items()}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Wrapped().eval(), examples, file, input_names=list(inputs), output_names=outputs, dynamic_axes=axes,
            opset_version=17, dynamo=False,
        )  # fmt: skip
    return onnx.load_from_string(file.getvalue())


def _cache(tensors):
    return DynamicCache(list(zip(tensors[::2], tensors[1::2], strict=True)))


def _flat(cache):
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def bert(heads, width):
    """Of one layer, with random weights and biases."""
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=40, hidden_size=width, num_hidden_layers=1, num_attention_heads=heads, intermediate_size=2 * width,
        max_position_embeddings=8, attn_implementation="eager",
    )  # fmt: skip
    model, ids = transformers.BertModel(config, add_pooling_layer=False), torch.ones(2, 3, dtype=torch.int64)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) / 8
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (ids, {0: "batch", 1: "tokens"}))
    return _exported(lambda ids, mask: model(ids, attention_mask=mask).last_hidden_state, model, inputs, ["states"])


def random_llama(shape):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        num_hidden_layers=shape.layers, hidden_size=shape.width, num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads, intermediate_size=shape.hidden, vocab_size=shape.vocabulary,
        tie_word_embeddings=True, initializer_range=shape.width**-0.5,
    )  # fmt: skip
    return transformers.LlamaForCausalLM(config)


def llama(model, shape):
    def step(ids, mask, positions, *past):
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=_cache(past), use_cache=True)
        return result.logits, *_flat(result.past_key_values)

    names, ids = cache_names(shape), torch.ones(2, 3, dtype=torch.int64)
    inputs = {
        "input_ids": (ids, {0: "batch", 1: "tokens"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
        "position_ids": (ids.cumsum(1) + 4, {0: "batch", 1: "tokens"}),
    }
    inputs |= {name: (torch.zeros(2, shape.key_heads, 5, shape.head), {0: "batch", 2: "past"}) for name in names}
    return _exported(step, model, inputs, ["logits", *names.values()])


def random_whisper(shape, bands, frames):
    torch.manual_seed(0)
    sizes = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": shape.hidden}
    config = transformers.WhisperConfig(
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        d_model=shape.width, vocab_size=shape.vocabulary, num_mel_bins=bands, max_source_positions=frames // 2,
        max_target_positions=shape.context, pad_token_id=0, bos_token_id=0, eos_token_id=0, init_std=shape.width**-0.5,
    )  # fmt: skip
    return transformers.WhisperForConditionalGeneration(config)


def whisper(model, shape):
    """The encoder, which also gives the keys and values that the decoder attends to, and the decoder."""
    decoder, names = model.model.decoder, cache_names(shape)
    heard = [name.replace("past_key_values", "heard") for name in names]

    def listen(features):
        states = model.model.encoder(features).last_hidden_state
        projections = [x for layer in decoder.layers for x in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)]
        return tuple(project(states).unflatten(2, (shape.heads, shape.head)).transpose(1, 2) for project in projections)

    def step(ids, *caches):
        cache = EncoderDecoderCache(_cache(caches[: len(names)]), _cache(caches[len(names) :]))
        unread = torch.zeros(1, 1, shape.width)  # the cache has what follows from the encoder's states
        states = decoder(ids, encoder_hidden_states=unread, past_key_values=cache, use_cache=True).last_hidden_state
        return model.proj_out(states), *_flat(cache.self_attention_cache)

    frames = model.config.max_source_positions
    features = {"features": (torch.zeros(1, model.config.num_mel_bins, 2 * frames), {})}
    inputs = {"input_ids": (torch.ones(1, 3, dtype=torch.int64), {1: "tokens"})}
    inputs |= {name: (torch.zeros(1, shape.heads, 5, shape.head), {2: "past"}) for name in names}
    inputs |= {name: (torch.zeros(1, shape.heads, frames, shape.head), {}) for name in heard}
    return _exported(listen, model, features, heard), _exported(step, model, inputs, ["logits", *names.values()])
