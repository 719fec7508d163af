import io
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType, TokenType

import shadergrad as sg
from shadergrad.llm.config import config_from
from shadergrad.llm.gguf_blocks import FORMATS, packed
from shadergrad.llm.gguf_vocabulary import tokenizer_from
from shadergrad.llm.streaming import with_texts
from tests.llm.backends import in_turn
from tests.llm.gguf_writing import add_byte_level_tokenizer, write_gguf
from tests.llm.models import (
    END,
    FAMILIES,
    SMALL,
    START,
    USER,
    random_weights,
    some_ids,
    text_of,
    write_folder,
    write_scripted,
)
from tests.support import assert_close

# Where each format's blocks have their float16 numbers.
HALVES = {
    "Q8_0": [0], "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2],
    "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208],
}  # fmt: skip


@pytest.mark.gpu
@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_keep_their_values_and_their_size(any_backend, name):
    kind, rng = GGMLQuantizationType[name], np.random.default_rng(0)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (24, 768 // length, size), np.uint8)
    for start in HALVES[name]:
        blocks[..., start : start + 2] = rng.standard_normal((*blocks.shape[:2], 1)).astype(np.float16).view(np.uint8)
    weight, expected = packed(name, blocks, sg.float32), gguf.dequantize(blocks.reshape(24, -1), kind)
    assert weight.nbytes <= 1.15 * blocks.nbytes
    np.testing.assert_array_equal(weight.dequantize(), expected)
    x = rng.standard_normal((1, 768), np.float32)
    assert_close(sg.nn.linear(x, weight), x @ expected.T)


def _scaling(family):
    """What the converter writes beyond the common settings."""

    def add(writer):
        if family == "llama2":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(2.0)
        elif family == "llama3":
            plain, scaled = (config_from(SMALL | FAMILIES[family] | x).rotary[0] for x in ({"rope_scaling": None}, {}))
            writer.add_tensor("rope_freqs.weight", np.divide(plain, scaled, dtype=np.float32))
        elif family == "qwen3":
            writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
            writer.add_rope_scaling_factor(4.0)
            writer.add_rope_scaling_orig_ctx_len(16)
        elif family == "mistral":
            writer.add_sliding_window(3)

    return add


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_the_same_as_from_safetensors(tmp_path, family):
    own = {
        "qwen2": {"use_sliding_window": False},
        "smollm3": {"no_rope_layers": None, "num_hidden_layers": 4, "rope_theta": 2e6},
    }
    settings = SMALL | FAMILIES[family] | own.get(family, {})
    path = write_gguf(tmp_path / "m.gguf", settings, random_weights(settings), edit=_scaling(family))
    expected = sg.llm.load(write_folder(tmp_path, **settings)).logits(some_ids(21))
    assert_close(sg.llm.load(path).logits(some_ids(21)), expected)


@in_turn(("family", "kind"), [("llama", "Q4_0"), ("qwen2", "Q5_1"), ("llama", "BF16"), ("llama", "F16")])
def test_rows_are_put_back_in_order_in_any_format(any_backend, tmp_path, family, kind):
    settings, stored = SMALL | {"model_type": family}, GGMLQuantizationType[kind]
    weights = random_weights(settings)
    rounded = {
        name: gguf.dequantize(gguf.quantize(x, stored), stored) if x.ndim == 2 else x for name, x in weights.items()
    }
    path = write_gguf(tmp_path / "m.gguf", settings, weights, kind)
    expected = sg.llm.load(write_folder(tmp_path, rounded, **settings)).logits(some_ids(9))
    assert_close(sg.llm.load(path, dtype=sg.float32).logits(some_ids(9)), expected, 1e-4)
    model = sg.llm.load(path)
    assert model.dtype == sg.bfloat16 and model.nbytes <= 1.15 * path.stat().st_size


def test_bits_repacks_only_what_has_more(tmp_path):
    q8, q4 = (write_gguf(tmp_path / f"{x}.gguf", SMALL, random_weights(SMALL), x) for x in ("Q8_0", "Q4_0"))
    assert sg.llm.load(q8, bits=4).nbytes < 0.7 * sg.llm.load(q8, bits=8).nbytes
    assert_close(sg.llm.load(q4, bits=4).logits([1, 2]), sg.llm.load(q4).logits([1, 2]), 0)


def test_a_file_in_parts_and_a_folder_that_holds_it(tmp_path):
    expected = sg.llm.load(write_folder(tmp_path / "plain")).logits([1, 2])
    write_gguf(tmp_path / "m.gguf", SMALL, random_weights(SMALL), split_max_tensors=8)
    for source in (tmp_path, tmp_path / "m-00002-of-00003.gguf"):
        assert_close(sg.llm.load(source).logits([1, 2]), expected)
    (tmp_path / "m-00003-of-00003.gguf").unlink()
    with pytest.raises(FileNotFoundError, match=r"m-00003-of-00003\.gguf is missing"):
        sg.llm.load(tmp_path)
    with pytest.raises(ValueError, match="one of 3 parts"):
        sg.llm.load((tmp_path / "m-00001-of-00003.gguf").rename(tmp_path / "first.gguf"))
    with pytest.raises(ValueError, match="several GGUF files"):
        sg.llm.load(tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: w.add_string("general.architecture", "gemma3"), "architecture 'gemma3' is not supported"),
        (lambda w: w.add_rope_scaling_type(gguf.RopeScalingType.LONGROPE), "rotary type 'longrope'"),
        (lambda w: w.add_rope_dimension_count(4), "rope.dimension_count is not supported"),
        (lambda w: w.add_expert_count(8), "num_experts = 8"),
        (lambda w: w.add_attn_logit_softcapping(50.0), "llama.attn_logit_softcapping = 50.0 is not supported"),
        (lambda w: w.add_tokenizer_model("bert"), "tokenizer.ggml.model = 'bert' is not supported"),
        (lambda w: w.add_tokenizer_model("llama"), "tokenizer's fields don't fit together"),
        (
            lambda w: w.add_tensor("x", np.zeros((1, 84), np.uint8), raw_dtype=GGMLQuantizationType.Q2_K),
            "format Q2_K of x",
        ),
        (lambda w: w.add_tensor("x", np.zeros(4, np.float32), raw_dtype=999), "unknown weight format.*999"),
        (
            lambda w: w.add_tensor("blk.0.ffn_gate_inp.weight", np.zeros(4, np.float32)),
            "ffn_gate_inp.weight has no place",
        ),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, edit, message):
    with pytest.raises(ValueError, match=message):
        sg.llm.load(write_gguf(tmp_path / "m.gguf", SMALL, random_weights(SMALL), edit=edit))


@pytest.fixture
def scripted(tmp_path):
    def write(rule):
        folder = write_scripted(tmp_path, *b">", 260, 0x82, 261, END)
        settings = SMALL | {"vocab_size": 264, "hidden_size": 264, "num_hidden_layers": 1}
        weights = sg.load(folder / "model.safetensors")
        return write_gguf(
            folder / "m.gguf", settings, weights, edit=lambda w: add_byte_level_tokenizer(w, folder, rule)
        )

    return write


def test_a_file_that_is_cut_anywhere_is_refused(scripted):
    content = (path := scripted("gpt-2")).read_bytes()
    for length in (0, 3, 4, 7, 20, *range(100, 6000, 250), len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="cut short" if length > 3 else "not a GGUF file"):
            sg.llm.load(path)
    count = content.index(b"tokenizer.ggml.token_type") + 33
    path.write_bytes(content[:count] + (2**60).to_bytes(8, "little") + content[count + 8 : count + 1000])
    with pytest.raises(ValueError, match="cut short"):
        sg.llm.load(path)


@pytest.mark.parametrize("rule", ["llama-bpe", "qwen2", "tekken", "smollm", "gpt-2", "default"])
def test_the_file_has_its_tokenizer_template_and_end_token(scripted, rule):
    model, messages = sg.llm.load(scripted(rule)), [{"role": "user", "content": "It's 12"}]
    assert model.encode(messages) == [START, USER, *b"It's 12>"]
    assert model.encode("a") == [START] * (rule in ("llama-bpe", "tekken")) + [*b"a"]
    assert [token.text for token in model.generate(messages)] == ["a", "", "€b"]


def test_an_unknown_way_to_cut_words_is_refused(scripted):
    with pytest.raises(ValueError, match=r"tokenizer\.ggml\.pre = 'falcon' is not supported"):
        sg.llm.load(scripted("falcon"))


def test_pieces_are_those_of_sentencepiece():
    import sentencepiece

    trained, lines = io.BytesIO(), topics["specialnames"].splitlines()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines[:300]), model_writer=trained, vocab_size=600, model_type="bpe", byte_fallback=True,
        normalization_rule_name="identity", remove_extra_whitespaces=False, minloglevel=2, num_threads=1,
    )  # fmt: skip
    theirs = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    fields = {
        "model": "llama", "bos_token_id": 1, "eos_token_id": 2,
        "tokens": [theirs.id_to_piece(id) for id in range(600)], "scores": [theirs.get_score(id) for id in range(600)],
        "token_type": [TokenType.UNKNOWN, *[TokenType.CONTROL] * 2, *[TokenType.BYTE] * 256, *[TokenType.NORMAL] * 341],
    }  # fmt: skip
    ours, end_ids = tokenizer_from({f"tokenizer.ggml.{name}": value for name, value in fields.items()})
    assert end_ids == [2]
    for text in (*lines[300:400], "  two €€ spaces\n\tand 😀"):
        assert ours.encode(text) == [1, *(ids := theirs.encode(text))]
        assert text_of(with_texts(ids, ours.decode, ())) == text
    assert text_of(with_texts(theirs.encode("the class"), ours.decode, ours.encode("of"))) == " the class"
