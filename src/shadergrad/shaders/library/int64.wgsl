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
