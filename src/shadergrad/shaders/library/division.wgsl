// GPUs multiply by a rounded reciprocal. One correction step makes an exact quotient come out exact.
fn divide_f(x: f32, y: f32) -> f32 {
    let rough: f32 = x / y;
    let corrected: f32 = rough + (x - rough * y) / y;
    let is_exact: bool = bitcast<u32>(corrected * y) == bitcast<u32>(x);
    return select(rough, corrected, is_exact && !is_zero_f(rough) && is_finite(corrected));
}

// Square roots are approximate too, and get the same treatment.
fn sqrt_f(x: f32) -> f32 {
    let rough: f32 = as_rounded(sqrt(x));
    let corrected: f32 = rough + 0.5 * (x - rough * rough) / rough;
    let root: f32 = select(rough, corrected, bitcast<u32>(corrected * corrected) == bitcast<u32>(x));
    return select(select(root, not_a_number(), has_sign_bit(x)), x, is_zero_f(x) || bitcast<u32>(x) == 0x7f800000u);
}

fn hypot_f(x: f32, y: f32) -> f32 {
    if (is_infinite(x) || is_infinite(y)) { return infinity(); }
    let large: f32 = bitcast<f32>(max(size_bits(x), size_bits(y)));
    let small: f32 = bitcast<f32>(min(size_bits(x), size_bits(y)));
    if (is_nan(large) || is_zero_f(small)) { return large; }
    let a: f32 = significand_of(large);
    let b: f32 = times_two_to(significand_of(small), exponent_of(small) - exponent_of(large));
    return times_two_to(sqrt_f(a * a + b * b), exponent_of(large));
}

// C's fmod, which is exact: long division of the significands, eight bits at a time.
fn fmod_f(x: f32, y: f32) -> f32 {
    if (!is_finite(x) || is_nan(y) || is_zero_f(y)) { return not_a_number(); }
    if (size_bits(x) < size_bits(y)) { return x; }
    let divisor: u32 = u32(normalised_bits(y) & 0x7fffff) | 0x800000u;
    var rest: u32 = (u32(normalised_bits(x) & 0x7fffff) | 0x800000u) % divisor;
    for (var gap = exponent_of(x) - exponent_of(y); gap > 0; gap -= 8) {
        rest = (rest << u32(min(gap, 8))) % divisor;
    }
    return copysign_f(times_two_to(f32(rest), exponent_of(y) - 23), x);
}

// These two take NumPy's steps, so that they agree with it and with each other.
fn remainder_f(x: f32, y: f32) -> f32 {
    let rest: f32 = fmod_f(x, y);
    if (is_zero_f(rest)) { return copysign_f(rest, y); }
    return select(rest, rest + y, has_sign_bit(rest) != has_sign_bit(y));
}
fn floor_divide_f(x: f32, y: f32) -> f32 {
    if (is_zero_f(y)) { return x / y; }
    let rest: f32 = fmod_f(x, y);
    if (is_nan(rest)) { return rest; }
    let borrows: bool = !is_zero_f(rest) && has_sign_bit(rest) != has_sign_bit(y);
    let nearly_whole: f32 = as_rounded(divide_f(as_rounded(x - rest), y)) - f32(borrows);
    let whole: f32 = floor(nearly_whole) + f32(less_f(0.5, nearly_whole - floor(nearly_whole)));
    return negated_if(abs_f(whole), has_sign_bit(x) != has_sign_bit(y));
}
