// GPUs multiply by a rounded reciprocal. One correction step makes an exact quotient come out exact.
fn divide_f(x: f32, y: f32) -> f32 {
    let rough: f32 = as_rounded(x / y);
    let corrected: f32 = as_rounded(rough + as_rounded(x - rough * y) / y);
    let is_exact: bool = bitcast<u32>(corrected * y) == bitcast<u32>(x);
    return select(rough, corrected, is_exact && !is_zero_f(rough) && is_finite(corrected));
}

// Square roots are approximate too. One Newton step is kept if it comes closer.
fn sqrt_f(x: f32) -> f32 {
    let rough: f32 = as_rounded(sqrt(x));
    let miss: f32 = as_rounded(x - rough * rough);
    let corrected: f32 = as_rounded(rough + 0.5 * miss / rough);
    let root: f32 = select(rough, corrected, size_bits(x - corrected * corrected) < size_bits(miss) && is_finite(miss));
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

// |x| modulo |y| in units of y's last place, for |x| >= |y|: exact long division, eight bits at a time.
fn digits_of(x: f32) -> u32 { return u32(normalised_bits(x) & 0x7fffff) | 0x800000u; }
fn remaining_digits(x: f32, y: f32) -> u32 {
    var rest: u32 = digits_of(x) % digits_of(y);
    for (var gap = exponent_of(x) - exponent_of(y); gap > 0; gap -= 8) {
        rest = (rest << u32(min(gap, 8))) % digits_of(y);
    }
    return rest;
}
fn remainder_f(x: f32, y: f32) -> f32 {
    if (!is_finite(x) || is_nan(y) || is_zero_f(y)) { return not_a_number(); }
    let differ: bool = has_sign_bit(x) != has_sign_bit(y);
    if (size_bits(x) < size_bits(y)) { return copysign_f(select(x, x + y, differ && !is_zero_f(x)), y); }
    let rest: u32 = remaining_digits(x, y);
    return copysign_f(times_two_to(f32(select(rest, digits_of(y) - rest, differ && rest != 0u)), exponent_of(y) - 23), y);
}

// NumPy's steps: take away the remainder, divide, and round to the nearest whole number.
fn floor_divide_f(x: f32, y: f32) -> f32 {
    if (is_zero_f(y)) { return x / y; }
    if (!is_finite(x) || is_nan(y)) { return not_a_number(); }
    let differ: bool = has_sign_bit(x) != has_sign_bit(y);
    if (size_bits(x) < size_bits(y)) { return negated_if(f32(differ && !is_zero_f(x)), differ); }
    let rest: u32 = remaining_digits(x, y);
    // Both are scaled so that y is in [0.25, 0.5), where neither the remainder nor a reciprocal can underflow.
    let scaled: f32 = times_two_to(significand_of(x), exponent_of(x) - exponent_of(y) - 2);
    let size: f32 = divide_f(as_rounded(scaled - f32(rest) * 2.98023223876953125e-8), as_rounded(0.25 * significand_of(y)));
    let nearly_whole: f32 = as_rounded(negated_if(as_rounded(size) + f32(differ && rest != 0u), differ));
    let below: f32 = as_rounded(floor(nearly_whole));
    return below + f32(less_f(0.5, nearly_whole - below));
}
