"""Tokenizers, templates and streaming. These tests also pass with tokenizers 1.0, which transformers refuses."""

import pytest

import shadergrad as sg
from shadergrad.llm import templates
from tests.llm.backends import only_on
from tests.llm.models import END, START, THINK, USER, ids_of, text_of, write_json, write_scripted, write_tokenizer

HELLO = [{"role": "user", "content": "hi"}]


def texts(model, prompt, **settings):
    return [token.text for token in model.generate(prompt, **settings)]


def test_a_character_that_is_split_over_tokens(any_backend, tmp_path):
    model = sg.llm.load(write_scripted(tmp_path, *b">", 260, 0x82, 261, END))
    assert texts(model, HELLO) == ["a", "", "€b"]
    assert texts(model, HELLO, max_tokens=2) == ["a", "\N{REPLACEMENT CHARACTER}"]


def test_the_texts_add_up_whatever_the_bytes(tmp_path):
    script = [*b">x", 0x82, 0xF0, 0x9F, USER, 0x98, 0x80, 263, 0xE2, *b" ", THINK, 0xC3]
    model = sg.llm.load(write_scripted(tmp_path, *script, END))
    assert text_of(model.generate(HELLO)) == model.decode(script[1:]) == "x\ufffd😀\ufffd <think>\ufffd"


@pytest.mark.parametrize(
    ("stop", "expected", "reason"),
    [
        ("cd", ["a", "b"], "stop"),
        (["e", "bcx", "cd"], ["a", "b"], "stop"),
        ("ink", [*"abcd", "<th"], "stop"),
        ("ab", [], "stop"),
        ("e!", [*"abcd", "<think>", "", "e"], "end"),
        ("<|user|>", [*"abcd", "<think>"], "stop"),
        (ord("c"), ["a", "b"], "stop"),
    ],
)
def test_a_reply_ends_before_a_stop(tmp_path, stop, expected, reason):
    reply = sg.llm.load(write_scripted(tmp_path, *b">abcd", THINK, USER, *b"e", END)).generate(HELLO, stop=stop)
    assert [token.text for token in reply] == expected and reply.stop_reason == reason


@pytest.mark.parametrize("source", ["config", "generation config", "tokenizer"])
@only_on("vulkan")
def test_end_tokens_from_each_source_stop(any_backend, tmp_path, source):
    end = {"config": 1, "generation config": 3, "tokenizer": END}[source]
    write_scripted(tmp_path, *b">ab", end, *b"c", eos_token_id=1)
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [2, 3]})
    reply = sg.llm.load(tmp_path).generate(HELLO)
    assert ids_of(reply) == [*b"ab"] and reply.stop_reason == "end"


@pytest.mark.parametrize(
    "adds", [{"adds_start": True}, {"add_bos_token": True}, {"adds_start": True, "add_bos_token": True}]
)
def test_there_is_one_start_token(tmp_path, adds):
    model = sg.llm.load(write_tokenizer(write_scripted(tmp_path), **adds))
    assert model.encode(HELLO) == [START, USER, *b"hi>"]
    assert model.encode("hi") == model.encode("<s>hi") == [START, *b"hi"]


def test_a_tokenizer_without_a_start_token_adds_none(tmp_path):
    model = sg.llm.load(write_scripted(tmp_path))
    assert model.encode("aa") == [*b"aa"] and model.encode("<s><s>") == [START, START]


def rendered(folder, template, messages=HELLO):
    model = sg.llm.load(write_tokenizer(write_scripted(folder), chat_template=template))
    return model.decode(model.encode(messages))


def test_templates_have_what_transformers_gives_them(tmp_path):
    template = (
        "{% for m in messages %}\n  {% generation %}{{ m | tojson }}{{ loop.last }}{% endgeneration %}{% break %}"
        "{% endfor %}{{ strftime_now('%Y') | length * '-' }}{{ tools is none }}"
    )
    assert rendered(tmp_path, template, [{"role": "<é>", "content": "{{ 1 }}"}]) == (
        '{"role": "<é>", "content": "{{ 1 }}"}True----True'
    )


def test_a_template_is_found_in_each_of_its_places(tmp_path):
    assert rendered(tmp_path, [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]) == "b"
    with pytest.raises(ValueError, match="no chat template"):
        rendered(tmp_path, None)
    write_json(tmp_path / "chat_template.json", {"chat_template": "c"})
    assert rendered(tmp_path, None) == "c"
    (tmp_path / "chat_template.jinja").write_bytes("é\r\nd".encode("utf-8-sig"))
    assert rendered(tmp_path, "a") == "é\nd"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "Expected an expression"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.json }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "runs for more than"),
        ("{% macro f(n) %}{{ n and f(n - 1) ~ f(n - 1) }}{% endmacro %}{{ f(60) }}", "runs for more than"),
        ("{{ 'x' * 9999999 }}", "too large a value"),
    ],
)
def test_a_template_stays_in_its_sandbox(tmp_path, monkeypatch, template, message):
    monkeypatch.setattr(templates, "MOST_SECONDS", 0.05)
    with pytest.raises(ValueError, match=f"chat template failed.*{message}"):
        rendered(tmp_path, template)


@pytest.mark.parametrize("messages", [[{"role": "user"}], [*HELLO, "hi"], [{"role": "user", "content": ["hi"]}]])
def test_a_malformed_message_is_named(tmp_path, messages):
    with pytest.raises(TypeError, match=f"message {len(messages) - 1} must be a dict"):
        sg.llm.load(write_scripted(tmp_path)).generate(messages)
