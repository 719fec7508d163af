// An int64 is a vec2u: the low word, then the high word.
fn l_from_i(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }
fn equal_l(x: vec2u, y: vec2u) -> bool { return x.x == y.x && x.y == y.y; }
fn less_l(x: vec2u, y: vec2u) -> bool { return i32(x.y) < i32(y.y) || (x.y == y.y && x.x < y.x); }
fn maximum_l(x: vec2u, y: vec2u) -> vec2u { return select(x, y, less_l(x, y)); }
fn minimum_l(x: vec2u, y: vec2u) -> vec2u { return select(x, y, less_l(y, x)); }
fn add_l(x: vec2u, y: vec2u) -> vec2u { return vec2u(x.x + y.x, x.y + y.y + u32(x.x + y.x < x.x)); }
fn negative_l(x: vec2u) -> vec2u { return add_l(~x, vec2u(1u, 0u)); }
fn abs_l(x: vec2u) -> vec2u { return select(x, negative_l(x), i32(x.y) < 0); }
fn sign_l(x: vec2u) -> vec2u { return l_from_i(select(i32((x.x | x.y) != 0u), -1, i32(x.y) < 0)); }

// The high word of a 32 by 32 bit product, from 16-bit halves.
fn multiply_high(x: u32, y: u32) -> u32 {
    let first: u32 = (x >> 16u) * (y & 0xffffu) + (((x & 0xffffu) * (y & 0xffffu)) >> 16u);
    let second: u32 = (x & 0xffffu) * (y >> 16u) + (first & 0xffffu);
    return (x >> 16u) * (y >> 16u) + (first >> 16u) + (second >> 16u);
}
fn multiply_l(x: vec2u, y: vec2u) -> vec2u {
    return vec2u(x.x * y.x, multiply_high(x.x, y.x) + x.x * y.y + x.y * y.x);
}

fn f_from_l(x: vec2u) -> f32 {
    let size: vec2u = abs_l(x);
    var converted: f32 = f32(size.x);
    if (size.y != 0u) {
        // Keep the top 31 or 32 bits, and one sticky bit for the rest, so that the value is rounded only once.
        let shift: u32 = min((bitcast<u32>(f32(size.y)) >> 23u) - 126u, 32u);
        let top: u32 = left_shift_u(size.y, 32u - shift) | right_shift_u(size.x, shift);
        converted = f32(top | u32(left_shift_u(size.x, 32u - shift) != 0u)) * bitcast<f32>((127u + shift) << 23u);
    }
    return select(converted, -converted, i32(x.y) < 0);
}
fn l_from_f(x: f32) -> vec2u {
    if (is_nan(x)) { return vec2u(0u); }
    if (abs(x) >= 9223372036854775808.0) { return select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), x < 0.0); }
    let high: f32 = floor(abs(x) * 2.3283064365386963e-10);
    let size: vec2u = vec2u(u32(abs(x) - high * 4294967296.0), u32(high));
    return select(size, negative_l(size), x < 0.0);
}

// A count of 64 or more, or a negative one, shifts everything out.
fn shift_count_l(y: vec2u) -> u32 { return select(64u, min(y.x, 64u), y.y == 0u); }
fn left_shift_l(x: vec2u, y: vec2u) -> vec2u {
    let n: u32 = shift_count_l(y);
    return vec2u(left_shift_u(x.x, n), left_shift_u(x.y, n) | right_shift_u(x.x, 32u - n) | left_shift_u(x.x, n - 32u));
}
fn right_shift_l(x: vec2u, y: vec2u) -> vec2u {
    let n: u32 = shift_count_l(y);
    let high: u32 = u32(right_shift_i(i32(x.y), i32(n)));
    if (n >= 32u) { return vec2u(u32(right_shift_i(i32(x.y), i32(n - 32u))), high); }
    return vec2u(right_shift_u(x.x, n) | left_shift_u(x.y, 32u - n), high);
}

// The quotient and then the remainder of two magnitudes, by long division where they need both words.
fn divide_sizes_l(x: vec2u, y: vec2u) -> vec4u {
    if ((x.y | y.y) == 0u) { return vec4u(floor_divide_u(x.x, y.x), 0u, remainder_u(x.x, y.x), 0u); }
    var whole: vec2u = x;
    var rest: vec2u = vec2u(0u);
    for (var bit = 0; bit < 64; bit += 1) {
        rest = vec2u((rest.x << 1u) | (whole.y >> 31u), (rest.y << 1u) | (rest.x >> 31u));
        whole = vec2u(whole.x << 1u, (whole.y << 1u) | (whole.x >> 31u));
        if (rest.y > y.y || (rest.y == y.y && rest.x >= y.x)) {
            rest = add_l(rest, negative_l(y));
            whole = vec2u(whole.x | 1u, whole.y);
        }
    }
    return vec4u(whole, rest);
}
fn floor_divide_l(x: vec2u, y: vec2u) -> vec2u {
    if ((y.x | y.y) == 0u) { return y; }
    let both: vec4u = divide_sizes_l(abs_l(x), abs_l(y));
    if (i32(x.y ^ y.y) >= 0) { return both.xy; }
    return select(negative_l(both.xy), ~both.xy, (both.z | both.w) != 0u);
}
fn remainder_l(x: vec2u, y: vec2u) -> vec2u {
    if ((y.x | y.y) == 0u) { return y; }
    return add_l(x, negative_l(multiply_l(floor_divide_l(x, y), y)));
}

fn pow_l(x: vec2u, y: vec2u) -> vec2u {
    var product: vec2u = vec2u(1u, 0u);
    if (i32(y.y) < 0) { return select(vec2u(0u), select(product, x, (y.x & 1u) != 0u), equal_l(abs_l(x), product)); }
    var square: vec2u = x;
    for (var bits: vec2u = y; (bits.x | bits.y) != 0u; bits = vec2u((bits.x >> 1u) | (bits.y << 31u), bits.y >> 1u)) {
        if ((bits.x & 1u) != 0u) { product = multiply_l(product, square); }
        square = multiply_l(square, square);
    }
    return product;
}
