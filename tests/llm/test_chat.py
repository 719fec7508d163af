import io
import json
import signal
import subprocess
import sys
from functools import partial

import pytest

import shadergrad as sg
from shadergrad.cli import main
from tests.llm.models import END, write_scripted, write_tokenizer


@pytest.fixture
def chat(tmp_path, capsys, monkeypatch):
    """Runs the command on a model that answers "abc"."""
    write_scripted(tmp_path, *b">abc", END)

    def call(line, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        status = main(["chat", str(tmp_path), *line.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line else out, err

    return call


def test_one_prompt_gives_the_reply_alone_and_its_rate_apart(chat):
    status, out, err = chat("--prompt hi")
    assert (status, out) == (0, "abc\n") and "3 tokens, " in err and " tokens a second" in err
    assert chat("-p - -n 2 --quiet", "two\nlines") == (0, "ab\n", "")


def test_json_is_one_object(any_backend, chat):
    status, report, _ = chat(f"-p hi --system be --stop c --json --strict -d {any_backend.partition('-')[0]}")
    assert (
        status == 0 and report["tokens_per_second"] > 0 and any_backend.startswith(report["device"].partition(":")[0])
    )
    expected = {"text": "ab", "ids": [97, 98], "stop_reason": "stop", "prompt_tokens": 8, "tokens": 2, "fallbacks": 0}
    assert report.items() >= expected.items()


def test_the_device_is_the_fastest_unless_one_is_named(chat, monkeypatch):
    named = []
    monkeypatch.setattr(
        "shadergrad.cli.chat.named_device", lambda name: named.append(name) or sg.asarray(0, device="cpu").device
    )
    with sg.options(device=None):
        chat("-p hi")
        chat("-p hi -d opengl")
    chat("-p hi")
    assert named == ["fastest", "opengl", "cpu"]


def test_a_conversation_keeps_its_history_until_it_is_cleared(chat):
    status, report, _ = chat("--json", "hi\n\nyo\n/clear\nhi\n/exit\nunread\n")
    assert status == 0 and [turn["prompt_tokens"] for turn in report["turns"]] == [5, 12, 5]


def test_old_turns_make_room_and_a_message_past_the_context_loses_nothing(chat):
    status, report, err = chat("--json --context 24", f"hi\n{'x' * 30}\nhi\nhi\n")
    assert [turn["prompt_tokens"] for turn in report["turns"]] == [5, 12, 12]
    assert status == 1 and "the prompt has 33 tokens, and the context is 24" in err and "oldest 2 messages" in err


def test_a_model_without_a_template_continues_the_text(chat, tmp_path):
    write_tokenizer(tmp_path, chat_template=None)
    status, out, err = chat("-p a")
    assert (status, out) == (0, "bc\n") and "no chat template" in err


def test_a_full_context_is_said_once(chat):
    status, out, err = chat("-p hi --context 6")
    assert (status, out) == (0, "a\n") and err.count("context of 6 tokens is full") == 1


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [("-p hi --context 4", 1, "the context is 4"), ("--top-p 2", 2, "from 0 to 1"), ("-d abacus", 2, "abacus")],
)
def test_an_error_is_one_line(chat, line, status, message):
    got, report, err = chat(f"{line} --json --quiet")
    assert got == status and message in report["error"] and err == f"shadergrad: error: {report['error']}\n"


@pytest.mark.hazardous
@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_ctrl_c_ends_the_reply_and_not_the_conversation(tmp_path, device):
    template = "{{ '>' if messages | length == 1 else messages[1].content[0] ~ 'x' }}"
    write_tokenizer(
        write_scripted(tmp_path, *b"xy", END, *b">aa", max_position_embeddings=10**6), chat_template=template
    )
    line = [sys.executable, "-m", "shadergrad", "chat", tmp_path, "-d", device]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A shell's background job, which these tests may be, passes on that SIGINT is ignored.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(line, bufsize=0, preexec_fn=listen, **pipes) as process:
        process.stdin.write(b"first\n")
        assert process.stdout.read(1) == b"a"
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(b"second\n")
    assert process.returncode == 0 and out.lstrip(b"a").split() == [b"y"] and b"interrupted" in err
