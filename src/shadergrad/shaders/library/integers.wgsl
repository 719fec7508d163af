// Division as NumPy does it: rounded down, and 0 for a zero divisor. Drivers disagree on negative operands.
fn floor_divide_u(x: u32, y: u32) -> u32 { return select(x / max(y, 1u), 0u, y == 0u); }
fn remainder_u(x: u32, y: u32) -> u32 { return x % max(y, 1u); }
fn magnitude(x: i32) -> u32 { return select(u32(x), 0u - u32(x), x < 0); }
fn floor_divide_i(x: i32, y: i32) -> i32 {
    let whole: u32 = floor_divide_u(magnitude(x), magnitude(y));
    if ((x < 0) == (y < 0)) { return i32(whole); }
    return i32(0u - whole - u32(remainder_u(magnitude(x), magnitude(y)) != 0u));
}
fn remainder_i(x: i32, y: i32) -> i32 { return select(x - floor_divide_i(x, y) * y, 0, y == 0); }

fn pow_u(x: u32, y: u32) -> u32 {
    var product: u32 = 1u;
    var square: u32 = x;
    for (var bits: u32 = y; bits != 0u; bits = bits >> 1u) {
        if ((bits & 1u) != 0u) { product *= square; }
        square *= square;
    }
    return product;
}
fn pow_i(x: i32, y: i32) -> i32 {
    if (y < 0) { return select(0, select(1, x, (y & 1) != 0), x == 1 || x == -1); }
    return i32(pow_u(u32(x), u32(y)));
}

// Hardware takes the shift count modulo 32.
fn left_shift_u(x: u32, y: u32) -> u32 { return select(0u, x << (y & 31u), y < 32u); }
fn left_shift_i(x: i32, y: i32) -> i32 { return i32(left_shift_u(u32(x), u32(y))); }
fn right_shift_u(x: u32, y: u32) -> u32 { return select(0u, x >> (y & 31u), y < 32u); }
fn right_shift_i(x: i32, y: i32) -> i32 { return x >> min(u32(y), 31u); }

// NaN gives 0, and a value out of range the nearest end.
fn i_from_f(x: f32) -> i32 {
    if (is_nan(x)) { return 0; }
    return select(i32(clamp(x, -2147483648.0, 2147483520.0)), 2147483647, x >= 2147483648.0);
}
fn u_from_f(x: f32) -> u32 {
    if (is_nan(x)) { return 0u; }
    return select(u32(clamp(x, 0.0, 4294967040.0)), 0xffffffffu, x >= 4294967296.0);
}
