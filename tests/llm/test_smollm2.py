"""A pretrained model from the hub, against transformers."""

import pytest

import shadergrad as sg
from shadergrad.llm.hub import fetch
from tests.llm.gguf_writing import convert_smollm2
from tests.llm.models import greedy_tokens, ids_of, logits_of
from tests.support import assert_close

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name 3 rivers."}]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder():
    return fetch(NAME, None)


@pytest.fixture(scope="module")
def expected(folder):
    """The prompt's ids, their logits, and the first tokens of the reply."""
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").requires_grad_(False)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    ids = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
    return ids, logits_of(model, ids), greedy_tokens(model, ids, 6)


def test_logits_and_greedy_tokens(expected):
    (ids, logits, tokens), model = expected, sg.llm.load(NAME, dtype=sg.float32)
    assert model.encode(MESSAGES) == ids
    assert_close(model.logits(ids), logits, 1e-4)
    assert ids_of(model.generate(MESSAGES, max_tokens=6)) == tokens


def test_from_gguf(folder, expected, tmp_path):
    (ids, logits, _), path = expected, convert_smollm2(folder, tmp_path / "m.gguf", "BF16")
    model = sg.llm.load(path, dtype=sg.float32)
    assert model.encode(MESSAGES) == ids
    assert_close(model.logits(ids), logits, 1e-4)
