"""A mistake in a shader is reported with its line, and never reaches a Vulkan driver."""

import random
import re

import pytest

import shadergrad as sg
from shadergrad.core.runtime.backend import Limits
from shadergrad.extend import custom_op
from shadergrad.shaders.glsl import glsl_source
from shadergrad.shaders.spirv import spirv_module
from tests.shaders.test_language import PROGRAMS, body
from tests.spirv_val import spirv_errors
from tests.support import using


@pytest.fixture(scope="module")
def with_text():
    """The shader of a custom operation that has this text."""
    with using("webgpu"):
        op = custom_op("probe", "x", wgsl=body("return x;"))
        (launch,) = sg.jit(op)._traced((sg.Spec(4),), {}).plan.launches
    shader = launch.program
    return lambda text: shader._replace(parameters=tuple((dict(shader.parameters) | {"SOURCE": text}).items()))


MISTAKES = {
    "let y = missing;": "unknown name 'missing'",
    "let y = missing(1);": "unknown function 'missing'",
    "let y = u.missing;": "u has no member 'missing'",
    "let y = x + i;": "f32 and i32 don't mix",
    "let y: i32 = 1.5;": "expected i32, and found abstract-float",
    "let y: u32 = -1;": "outside the range of u32",
    "let y = 1e39f;": "outside the range of f32",
    "let y = 012;": "not a number",
    "let y = i / 0;": "divides by zero",
    "let y = i << 32;": "more than its width",
    "let y = vec2(x)[2];": "index 2 is outside",
    "let y = vec3(x, x);": "can't be made of",
    "let y = max(x);": r"max doesn't take \(f32\)",
    "let y = x_at(1, 2);": "takes 1 argument",
    "let y = (x;": r"expected '\)'",
    "let x = 1;": "declared twice",
    "x = 1;": "only a var",
    "given0_page0[0] = 1;": "only a var",
    "const y = x;": "expected a constant",
    "if x { }": "expected bool",
    "if i > 0 { return; }": "returns f32",
    "if i > 0 { return x }": "expected ';'",
    "break;": "outside a loop",
    "loop { continuing { return x; } }": "can't leave a continuing block",
    "loop { if i > 0 { continue; } let y = 1; continuing { break if y > 0; } }": "unknown name 'y'",
    "switch i { case 1: { } }": "one default",
    "let y = value(i);": "no recursion",
    "workgroupBarrier();": "barriers can't be used",
    "let y = f16(x);": "f16 can't be used",
    "var a: array<vec4f, 100000>;": "1,048,576 bytes at most",
    f"let y = {'(' * 100}x{')' * 100};": "nested more than 64 deep",
    "{" * 100 + "}" * 100: "nested more than 64 deep",
    "if i == 0 { }" + " else if i == 1 { }" * 600: "more than 512 branches",
}


@pytest.mark.parametrize("statement", MISTAKES, ids=lambda text: text[:40])
def test_a_mistake_names_its_line(with_text, statement):
    shader = with_text(body(f"/* two\nlines */ // ;\n{statement}\nreturn x;"))
    words = rf"kernel probe doesn't compile:\nline \d+: {re.escape(statement)}\n.*{MISTAKES[statement]}"
    with pytest.raises(sg.BackendError, match=words):
        spirv_module(shader, Limits())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (body("if i > 0 { return x; }"), "can end without returning f32"),
        (body("return more[0];", "@group(0) @binding(9) var<storage> more: array<f32>;"), "must be var<private>"),
        (body("return all[0];", "var<workgroup> all: array<f32, 5000>;"), "20,000 bytes of workgroup memory"),
        (body("return x; /*"), "comment has no end"),
        (body("return x;" + " " * 5_000_000), "the limit is 4,194,304"),
        (body("return g0();", "".join(f"fn g{n}() -> f32 {{ return g{n + 1}(); }}" for n in range(9000))), "too deep"),
        (
            body("return c40;", "const c0 = sin(1.0);" + "".join(f"const c{n + 1} = c{n} * c{n};" for n in range(40))),
            "65,536 terms",
        ),
    ],
    ids=range(7),
)
def test_mistakes_and_limits_of_a_whole_shader(with_text, text, words):
    with pytest.raises(sg.BackendError, match=words):
        spirv_module(with_text(text), Limits())


def mutated(text, words, rng):
    tokens = re.findall(r"\w[\w.]*|\S[=+&|>]?|\s+", text)
    at = rng.choice([position for position, token in enumerate(tokens) if not token.isspace()])
    alike = [word for word in words if word[0].isalnum() == tokens[at][0].isalnum()]
    tokens[at] = rng.choice(["", *rng.choices(alike, k=5)])
    return "".join(tokens)


@pytest.mark.slow
def test_a_changed_program_is_refused_or_gives_a_valid_module(with_text):
    rng, modules = random.Random(0), {}
    texts = [text for name, (text, _) in PROGRAMS.items() if name != "a long sum"]
    words = sorted(set(re.findall(r"\w[\w.]*|\S[=+&|>]?", " ".join(texts))))
    for _ in range(3000):
        shader = with_text(mutated(rng.choice(texts), words, rng))
        try:
            modules[spirv_module(shader, Limits())] = str(len(modules))
        except sg.BackendError:
            continue
        assert "void main" in glsl_source(shader)
    assert len(modules) > 100
    assert not (errors := spirv_errors(modules)), errors
