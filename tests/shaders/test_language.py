"""WGSL as users write it. WebGPU compiles it with another compiler, so its run also checks what is expected here."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.extend import custom_op
from tests.support import assert_close, assert_same, run_on, using

X = np.array([-2.5, -1.0, -0.25, 0.0, 0.5, 1.5, 3.25], np.float32)
I = np.arange(len(X))  # noqa: E741


def run(wgsl, x=X, **given):
    return custom_op("probe", "x", wgsl=wgsl, **given)(x)


def body(statements, before=""):
    return f"{before}\nfn value(i: i32) -> f32 {{\nlet x: f32 = x_at(i);\n{statements}\n}}"


PROGRAMS = {
    "abstract literals": (
        body(
            "var y = 1 / 2 + 0.25; let v = vec2(1, 3) / 2 * x; let n: u32 = N; "
            "return y * HALF + v.y + f32(n) + W[i % 3];",
            "const HALF = 0x1p-1; const N = max(1, 2) << 1; const W = array(1, 2.5, -4e0); const_assert N == 4;",
        ),
        0.125 + X + 4 + np.array([1, 2.5, -4])[I % 3],
    ),
    "structs": (
        body(
            "var b: Both; b.pairs[i & 1] = made(x); b.scale += 2; let c = b; "
            "return c.pairs[i & 1].low.y * c.scale + c.pairs[1 - (i & 1)].low.x + f32(made(x).is_large);",
            "fn made(x: Real) -> Pair { return Pair(vec2f(1, x), x > 1); } alias Real = f32;\n"
            "struct Both { pairs: array<Pair, 2>, scale: f32, } struct Pair { low: vec2<f32>, is_large: bool }",
        ),
        2 * X + (X > 1),
    ),
    "switch": (
        body("""var y = 0.0;
            for (var n = 0; n < 2; n++) {
                switch i { case 0, 1: { y += 1; } case 2 { if n == 1 { break; } y += 2; } default { y += x; }
                           case 5: { continue; } case 6: { return -1; } }
                y += 10;
            }
            return y;"""),
        [22, 22, 22, 20, 21, 0, -1],
    ),
    "loops": (
        body("""var n = 0; var y = 0.0;
            loop { let step = n + 1; if n % 2 == 0 { continue; } y += f32(n); continuing { n = step; break if n > i; } }
            while y < 3 { y += 2; }
            for (;;) { y += 100; break; }
            loop { if y > 105 { return y; } else if i == 0 { return 0; } else { y += 1; } }
            return -1;"""),
        [0, 106, 106, 106, 106, 109, 109],
    ),
    "pointers": (
        body(
            "var a = array(x, 1.0); var k = 0; let p = &a[k]; k = 1; *p += 1; twice(&a); var z = 5.0; bump(&z); "
            "total = first; count(&total); return a[0] + a[1] + z + total;",
            "var<private> first = 0.5; var<private> total: f32;\n"
            "fn count(p: ptr<private, f32>) { *p += 1; }\n"
            "fn bump(p: ptr<function, f32>) { *p = *p + 1; }\n"
            "fn twice(p: ptr<function, array<f32, 2>>) { for (var n = 0u; n < 2; n++) { (*p)[n] *= 2; } }",
        ),
        2 * (X + 1) + 2 + 6 + 1.5,
    ),
    "effects happen once, and only if they should": (
        body(
            "ticks = 0; var a = vec4f(); a[tick()] += 1; let b = i > 2 && tick() > 0; let c = i > 4 || tick() > 0; "
            "_ = select(tick(), tick(), b); let d = c | (tick() > 0); return f32(ticks) + 100 * a.y + f32(d);",
            "var<private> ticks: i32; fn tick() -> i32 { ticks++; return ticks; }",
        ),
        4 + (I > 2) + (I <= 4) + 101,
    ),
    "names that GLSL keeps, shadows and comments": (
        body(
            """/* a /* nested; */ { comment */ let input = x; var float = 1.0; let gl_x = 2.0; let δ = 3.0; // {
            { let input = input + 1; float += input; } let a__b = max(float, 0); let mix = 1.0; let block = 2.0;
            for (var n = 0; n < 1; n++) { let n = 4.0; float += n; }
            return float + input + gl_x + δ + a__b + mix + block;"""
        ),
        2 * X + 14 + np.maximum(X + 2, 0),
    ),
    "matrices": (
        body("""var m = mat2x3f(1, 2, 3, 4, 5, x); m[0].y = 0; let s = mat2x2(vec2(x, 1), vec2(2, 3));
            let p = (m + m - m) * s * 2; let column = p[i & 1];
            return (m * vec2(1, 1)).z + (vec3(1, 0, 1) * m).y + determinant(s) + transpose(m)[2][1] + column.x;"""),
        (3 + X) + (4 + X) + (3 * X - 2) + X + np.where(I & 1, 28, 2 * X + 8),
    ),
    "vectors": (
        body("""let v = vec4(x, vec2(1, 2), 3); let is_low = v < vec4(1.5);
            let n = select(vec4(1), vec4(i), !is_low & vec4(true, true, true, false));
            return dot(v.wzyx, vec4f(n)) + f32(all(is_low.rg)) + f32(any(v.xx == vec2(0.5, 0))) + f32(dot(n, n));"""),
        3 * np.where(X < 1.5, 1, I) + 2 + I + X + (X < 1.5) + np.isin(X, [0, 0.5])
        + np.where(X < 1.5, 1, I * I) + 2 + I * I,
    ),
    "functions of floats": (
        body("""let v = vec3(x, 1, 2);
            return saturate(x) + smoothstep(-1, 2, x) + mix(v, vec3(0.0), 0.25).x + step(0, x) + fma(x, x, 1) + x % 2
                + length(v) + distance(v, vec3(0, 1, 2)) + normalize(v).y + cross(v, vec3(0, 0, 1)).y + round(x)
                + fract(x) + modf(x).whole + frexp(x).fract + f32(frexp(v).exp.x) + ldexp(x, i) + sign(x) + radians(x)
                + reflect(v, vec3(1, 0, 0)).x + quantizeToF16(x + 0x1p-20) + inverseSqrt(x * x + 1);"""),
        np.clip(X, 0, 1) + (t := np.clip((X + 1) / 3, 0, 1)) ** 2 * (3 - 2 * t) + 0.75 * X + (X >= 0) + X * X + 1
        + np.fmod(X, 2) + np.sqrt(X * X + 5) + abs(X) + (X * X + 5) ** -0.5 - X + np.round(X) + X % 1 + np.trunc(X)
        + sum(np.frexp(X)) + np.ldexp(X, I) + np.sign(X) + np.radians(X) - X + X + (X * X + 1) ** -0.5,
    ),
    "a long sum": (body(f"return {' + '.join(['x'] * 200)};"), 200 * X),
    "a large array starts as zeros": (body("var a: array<f32, 40>; a[i] = x; return a[i] + a[i + 30];"), X),
}  # fmt: skip


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(gpu_backend, name):
    wgsl, expected = PROGRAMS[name]
    assert_close(run(wgsl), np.asarray(expected, np.float32))


def test_arrays_of_arrays(gpu_backend):
    wgsl = body("var a: array<array<f32, 3>, 2>; a[i & 1][i % 3] = x; let b = a; return b[i & 1][i % 3] + b[1][2];")
    expected = X * (1 + (I == 5))
    if gpu_backend != "opengl-fragment":
        assert_close(run(wgsl), expected)
        return
    # Apart from --validate-glsl: glslang doesn't offer drivers' extension for these in version 330.
    op = f"sg.extend.custom_op('probe', 'x', wgsl={wgsl!r})"
    run_on(gpu_backend, f"assert {op}(sg.asarray({X.tolist()})).tolist() == {expected.tolist()}")


LOWEST = -(2**31)
N = np.array([0, 1, -1, 7, -7, 33, LOWEST, 0x12345678], np.int32)
U = N.view(np.uint32)


def each(function, values=N):
    return [function(int(n)) for n in values]


def quotient(a, b):
    return a if b == 0 or (a, b) == (LOWEST, -1) else int(a / b)


INTEGERS = {
    "-100 / n": each(lambda n: quotient(-100, n)),
    "-100 % n": each(lambda n: n and -100 - quotient(-100, n) * n),
    "n / (min(i, 0) - 1)": each(lambda n: quotient(n, -1)),
    "n % 4": np.fmod(N, 4),
    "i32(100u / u32(n) + 1000 * (100u % u32(n)))": each(lambda n: 100 // n + 1000 * (100 % n) if n else 100, U),
    "(3 << u32(n)) ^ (-64 >> u32(n))": (np.int32(3) << (N & 31)) ^ (np.int32(-64) >> (N & 31)),
    "i32(f32(n) * 1e10) / 256": each(lambda n: 0 if n == 0 else 2**23 - 1 if n > 0 else -(2**23)),
    "i32(u32(f32(n)))": each(lambda n: max(int(np.float32(n)), 0)),
    "clamp(n, -2, 5) + sign(n)": np.clip(N, -2, 5) + np.sign(N),
    "countOneBits(n) + 100 * countLeadingZeros(n)": each(lambda n: n.bit_count() + 100 * (32 - n.bit_length()), U),
    "countTrailingZeros(n) + 100 * firstTrailingBit(n)": each(
        lambda n: 101 * ((n & -n).bit_length() - 1) if n else -68
    ),
    "firstLeadingBit(n)": each(lambda n: max(n, ~n).bit_length() - 1),
    "i32(firstLeadingBit(vec2u(u32(n))).y)": each(lambda n: n.bit_length() - 1, U),
    "reverseBits(n)": each(lambda n: int(f"{n:032b}"[::-1], 2), U),
    "extractBits(n, 2u, 3u) + insertBits(n, 5, 28u, u32(min(i, 0) + 9))": (N << 27 >> 29) + (N & 0xFFFFFFF | 5 << 28),
    "i32(pack4x8unorm(unpack4x8unorm(u32(n)).wzyx))": N.byteswap(),
    "i32(pack4xI8(unpack4xI8(u32(n)).wzyx))": N.byteswap(),
    "i32(pack2x16unorm(unpack2x16unorm(u32(n)).yx))": U << 16 | U >> 16,
    "i32(pack4x8snorm(unpack4x8snorm(u32(n))) ^ pack2x16snorm(unpack2x16snorm(u32(n))))": (N == LOWEST) * 0x1010000,
}


@pytest.mark.gpu
def test_integers_have_wgsls_results(gpu_backend):
    cases = "".join(f"case {k}: {{ return {text}; }}\n" for k, text in enumerate(INTEGERS))
    wgsl = f"fn value(i: i32) -> i32 {{ let n = x_at(i % 8); switch i / 8 {{ {cases} default: {{ return 0; }} }} }}"
    actual = run(wgsl, N, output=lambda x: sg.Spec((len(INTEGERS), 8), x.dtype)).tolist()
    expected = np.array(list(INTEGERS.values()), np.int64).astype(np.int32).tolist()
    actual, expected = (dict(zip(INTEGERS, rows, strict=True)) for rows in (actual, expected))
    if gpu_backend == "webgpu":  # wgpu compiles the text, and leaves a negative operand of `%` to the driver
        for table in (actual, expected):
            del table["-100 % n"], table["n % 4"]
    assert actual == expected


def test_an_index_outside_an_array_stays_inside(gpu_backend):
    wgsl = body("var a = array(1.0, 2.0); var b = 5.0; a[(i - 3) * 100000] = 3; return b + a[(i - 3) * 4000];")
    assert set(run(wgsl).tolist()) <= {5, 6, 7, 8}  # WGSL allows any element, or zero


@pytest.mark.validated
def test_on_vulkan_an_index_outside_a_buffer_stays_inside():
    wgsl = body("result_page0[i + 100000000] = 1; return x + 0 * f32(is_nan(given0_page0[-50000000 * i]));")
    with using("vulkan"):
        assert_same(run(wgsl), X)


@pytest.mark.parametrize("stage", ["opengl-fragment", "opengl-compute"])
@pytest.mark.parametrize(
    "statements",
    [
        "let y: f32 = i; return y + x;",
        "float y = i < 0 ? 0.0 : f32(i); return y + x;",
        "\n#define SUM(a, b) ((a) + (b))\nif (i < 0) return 0.0; return SUM(mod(f32(i), 100.0), x);",
        "i += u.x_size; return select(0.0, f32(i - 7) + relu_f(x) - relu_f(-x), vec2i(i) == vec2i(i));",
    ],
)
def test_opengl_still_runs_text_that_is_partly_glsl(stage, statements):
    with using(stage):
        assert_close(run(body(statements)), X + I)


@pytest.mark.parametrize("stage", ["opengl-fragment", "opengl-compute"])
def test_own_glsl_may_call_the_library_and_define_any_macro(stage):
    glsl = "#define size 1\n#define head 2\nint value(int i) { return int(relu_f(x_at(i))) + size + u.x_size; }"
    with using(stage):
        function = sg.jit(lambda x: sg.tanh(run(None, x, glsl=glsl) / 10))
        assert_close(function(X), np.tanh((np.maximum(X, 0).astype(int) + 8) / 10))


@pytest.mark.parametrize("stage", ["opengl-fragment", "opengl-compute"])
def test_own_glsl_reads_inputs_that_are_named_like_its_types(stage):
    op = custom_op("probe", ["mat2", "sg"], glsl="float value(int i) { return mat2_at(i) - 2.0 * sg_at(i); }")
    with using(stage):
        assert_same(op(X, X), -X)


@pytest.mark.parametrize("stage", ["opengl-fragment", "opengl-compute"])
def test_opengl_names_the_mistake_in_wgsl(stage):
    with using(stage), pytest.raises(sg.BackendError, match=r"isn't WGSL: Pair has no member 'c'\n    return Pair"):
        run(body("return Pair(x, x).c;", "struct Pair { a: f32, b: f32 }"))


def test_webgpu_never_loads_the_compiler():
    code = """
        import sys
        from shadergrad.extend import custom_op
        x = custom_op("f", "x", wgsl="fn value(i: i32) -> f32 { return x_at(i); }")(sg.ones((8, 8)) @ sg.ones((8, 8)))
        assert x.tolist() == [[8] * 8] * 8
        assert not [name for name in sys.modules if name.startswith("shadergrad.shaders.language")]
    """
    run_on("webgpu", code)
