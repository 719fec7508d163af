// The built-in log has only absolute accuracy near 1, and pow is undefined for most special cases, so neither is used.

// atanh(s) / s - 1, for |s| <= 0.25 and z = s * s.
fn atanh_tail(z: f32) -> f32 {
    return z * (0.333333333 + z * (0.2 + z * (0.142857143 + z * (0.111111111 + z * 0.0909090909))));
}
// log(1 + x) for |x| < 0.42, as 2 atanh(x / (2 + x)).
fn log1p_small(x: f32) -> f32 {
    let s: f32 = x / (2.0 + x);
    return x - as_rounded(s * (x - 2.0 * atanh_tail(s * s)));
}

// A finite, nonzero |x| as (m, e), where it is m * 2^e and m is within a factor of sqrt(2) of 1.
fn centred_parts(x: f32) -> vec2f {
    let bits = normalised_bits(x) - 0x3f3504f3;
    return vec2f(bitcast<f32>((bits & 0x7fffff) + 0x3f3504f3), f32(bits >> 23u));
}
// What every logarithm of x is, where x isn't finite and positive.
fn log_or_special(x: f32, usual: f32) -> f32 {
    if (is_zero_f(x)) { return negative_f(infinity()); }
    if (has_sign_bit(x)) { return not_a_number(); }
    return select(x, usual, is_finite(x));
}
fn log_f(x: f32) -> f32 {
    let parts: vec2f = centred_parts(x);
    return log_or_special(x, parts.y * 0.693147181 + log1p_small(as_rounded(parts.x - 1.0)));
}
fn log1p_f(x: f32) -> f32 { return select(log_f(1.0 + x), copysign_f(log1p_small(x), x), size_bits(x) < 0x3ecccccdu); }

// log2 |x| to about 28 bits, as its leading 12 bits and the rest.
fn log2_in_two(x: f32) -> vec2f {
    let parts: vec2f = centred_parts(x);
    let above: f32 = as_rounded(parts.x - 1.0);
    let below: f32 = parts.x + 1.0;
    let s: f32 = above / below;
    let s_high: f32 = leading_bits(s);
    let below_high: f32 = leading_bits(below);
    let below_low: f32 = parts.x - as_rounded(below_high - 1.0);
    let s_low: f32 = (as_rounded(above - s_high * below_high) - s_high * as_rounded(below_low)) / below;
    // 2 / log(2) is 2.884765625, which has 12 bits, plus 0.000624456778.
    let head: f32 = as_rounded(s_high * 2.884765625);
    let tail: f32 = as_rounded(s_high * 0.000624456778 + (s_low + s * atanh_tail(s * s)) * 2.88539008);
    let high: f32 = leading_bits(parts.y + head + tail);
    return vec2f(high, as_rounded(as_rounded(as_rounded(parts.y - high) + head) + tail));
}
fn log2_f(x: f32) -> f32 {
    let both: vec2f = log2_in_two(x);
    return log_or_special(x, both.x + both.y);
}
// Rounded only once, so that a power of ten gives a whole number.
fn log10_f(x: f32) -> f32 {
    let both: vec2f = log2_in_two(x);
    let tail: f32 = as_rounded(both.x * 0.00000460503898 + both.y * 0.301029996);
    return log_or_special(x, both.x * 0.301025390625 + tail);
}

// Some drivers clamp the argument, which makes infinity of a NaN.
fn exp_f(x: f32) -> f32 { return select(exp(x), x, is_nan(x)); }
// exp(x) - 1 for |x| < 0.5.
fn expm1_small(x: f32) -> f32 {
    return x + x * x * (0.5 + x * (0.166666667 + x * (0.0416666667 + x * (0.00833333333
        + x * (0.00138888889 + x * (0.000198412698 + x * 0.0000248015873))))));
}
// exp(x) * 2^shift. The built-in rounds x * log2(e), which costs a unit in the last place for each unit of x.
fn scaled_exp(x: f32, shift: i32) -> f32 {
    let bounded: f32 = clamp(x, -110.0, 110.0);
    let n: f32 = round(bounded * 1.44269504);
    let rest: f32 = as_rounded(bounded - n * 0.693145751953125) - n * 0.00000142860682;
    return select(times_two_to(1.0 + as_rounded(expm1_small(rest)), i32(n) + shift), x, is_nan(x));
}
fn expm1_f(x: f32) -> f32 {
    return select(scaled_exp(x, 0) - 1.0, copysign_f(expm1_small(x), x), size_bits(x) < 0x3f000000u);
}
fn logaddexp_f(x: f32, y: f32) -> f32 {
    let gap: f32 = select(abs(x - y), 0.0, equal_f(x, y));
    return maximum_f(x, y) + log1p_f(scaled_exp(-gap, 0));
}

// |x|^y for finite, nonzero x and finite y.
fn pow_of_size(x: f32, y: f32) -> f32 {
    let both: vec2f = log2_in_two(x);
    let rough: f32 = y * (both.x + both.y);
    if (size_bits(rough) > 0x43200000u) { return select(infinity(), 0.0, has_sign_bit(rough)); }
    let n: f32 = round(rough);
    let y_high: f32 = leading_bits(y);
    let rest: f32 = as_rounded(y_high * both.x - n) + as_rounded(as_rounded(y - y_high) * both.x + y * both.y);
    return times_two_to(1.0 + as_rounded(expm1_small(rest * 0.693147181)), i32(n));
}
fn pow_f(x: f32, y: f32) -> f32 {
    if (is_zero_f(y) || equal_f(x, 1.0)) { return 1.0; }
    if (!are_ordered(x, y)) { return not_a_number(); }
    let is_whole: bool = equal_f(floor(y), y);
    if (is_whole && size_bits(y) <= 0x41800000u) {
        // By squaring, up to the 16th power: cheap, and exact where the result is.
        let bits = i32(abs(y));
        var product: f32 = 1.0;
        var square: f32 = x;
        for (var bit = 1; bit <= bits; bit += bit) {
            if ((bits & bit) != 0) { product *= square; }
            square *= square;
        }
        if (y > 0.0) { return product; }
        if (size_bits(product) >= 0x800000u) { return divide_f(1.0, product); }
    }
    var size: f32 = 1.0;
    if (is_zero_f(x) || is_infinite(x) || is_infinite(y)) {
        let grows: bool = (size_bits(x) > 0x3f800000u) != has_sign_bit(y);
        if (size_bits(x) != 0x3f800000u) { size = select(0.0, infinity(), grows); }
    } else if (has_sign_bit(x) && !is_whole) {
        return not_a_number();
    } else if (y == 0.5 && size_bits(x) >= 0x800000u) {
        size = sqrt_f(x);
    } else {
        size = pow_of_size(x, y);
    }
    let is_odd: bool = is_whole && size_bits(y) < 0x4b800000u && (i32(y) & 1) != 0;
    return negated_if(size, is_odd && has_sign_bit(x));
}

fn cosh_f(x: f32) -> f32 {
    let rising: f32 = scaled_exp(abs_f(x), -1);
    return rising + 0.25 / rising;
}
fn sinh_f(x: f32) -> f32 {
    let z: f32 = x * x;
    let near: f32 = x + x * z * (0.166666667 + z * (0.00833333333 + z * (0.000198412698 + z * (0.00000275573192
        + z * 2.50521084e-8))));
    let rising: f32 = scaled_exp(abs_f(x), -1);
    return copysign_f(select(rising - 0.25 / rising, near, size_bits(x) < 0x3f800000u), x);
}
// Above 4096, asinh and acosh are both log(2x), and squaring x could overflow.
fn asinh_f(x: f32) -> f32 {
    let a: f32 = abs_f(x);
    let is_large: bool = size_bits(x) > 0x45800000u;
    let argument: f32 = select(a + a * a / (1.0 + sqrt(1.0 + a * a)), a - 1.0, is_large);
    return copysign_f(log1p_f(argument) + select(0.0, 0.693147181, is_large), x);
}
fn acosh_f(x: f32) -> f32 {
    if (!less_equal_f(1.0, x)) { return not_a_number(); }
    let above: f32 = as_rounded(x - 1.0);
    let is_large: bool = size_bits(x) > 0x45800000u;
    return log1p_f(above + select(sqrt_f(above * (above + 2.0)), 0.0, is_large)) + select(0.0, 0.693147181, is_large);
}
fn atanh_f(x: f32) -> f32 {
    if (size_bits(x) > 0x3f800000u) { return not_a_number(); }
    let a: f32 = abs_f(x);
    return copysign_f(select(0.5 * log1p_f(2.0 * a / (1.0 - a)), infinity(), size_bits(x) == 0x3f800000u), x);
}

// The activations are fused into hot kernels, so they make do with the built-in exp and have no branches.
fn tanh_f(x: f32) -> f32 {
    let twice: f32 = 2.0 * min(abs(x), 10.0);
    let grown: f32 = select(exp(twice) - 1.0, expm1_small(twice), twice < 0.5);
    return select(copysign_f(select(min(grown / (grown + 2.0), 1.0), 1.0, twice > 18.0), x), x, is_nan(x));
}

fn sigmoid_f(x: f32) -> f32 {
    let small: f32 = exp(-abs(x));
    return select(select(1.0, small, x < 0.0) / (1.0 + small), x, is_nan(x));
}

// The Taylor series below 1, and formula 7.1.26 of Abramowitz and Stegun above.
fn erf_f(x: f32) -> f32 {
    let z: f32 = x * x;
    let near: f32 = x * (1.12837917 + z * (-0.376126389 + z * (0.112837917 + z * (-0.0268661706 + z * (0.00522397763
        + z * (-0.000854832702 + z * (0.000120553330 + z * (-0.0000149256504 + z * (0.00000164621144 - z * 1.63658447e-7)))))))));
    let t: f32 = 1.0 / (1.0 + 0.3275911 * abs(x));
    let tail: f32 = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return select(copysign_f(select(1.0 - tail * exp(-z), near, abs(x) < 1.0), x), x, is_nan(x));
}

// lgamma(2 + t) for |t| <= 0.5, by Taylor series.
fn lgamma_near_two(t: f32) -> f32 {
    return t * (0.422784335 + t * (0.322467033 + t * (-0.0673523011 + t * (0.0205808084 + t * (-0.00738555103
        + t * (0.00289051033 + t * (-0.00119275391 + t * (0.000509669525 + t * (-0.000223154758 + t * 0.0000994575128)))))))));
}
// For finite x > 0: Stirling's series from 8 on, and below that whole steps to the series near 2.
fn lgamma_positive(x: f32) -> f32 {
    if (x >= 8.0) {
        let r: f32 = 1.0 / x;
        let tail: f32 = 0.418938533 + r * (0.0833333333 + r * r * (-0.00277777778 + r * r * 0.000793650794));
        return as_rounded(x - 0.5) * as_rounded(log_f(x) - 1.0) + tail;
    }
    let whole: f32 = round(x);
    let t: f32 = as_rounded(x - whole);
    var product: f32 = select(1.0, x, whole < 1.5) * select(1.0, 1.0 + x, whole < 0.5);
    for (var factor: f32 = 2.0; factor < whole; factor += 1.0) { product *= factor + t; }
    return lgamma_near_two(t) + negated_if(log_f(product), whole < 1.5);
}
fn lgamma_f(x: f32) -> f32 {
    if (!is_finite(x)) { return abs_f(x); }
    let size: f32 = abs_f(x);
    let fraction: f32 = as_rounded(size - round(size));
    if (is_zero_f(x) || (has_sign_bit(x) && is_zero_f(fraction))) { return infinity(); }
    if (size_bits(x) < 0x30000000u) { return negative_f(log_f(size)); }
    let mirrored: f32 = lgamma_positive(size);
    if (!has_sign_bit(x)) { return mirrored; }
    return negative_f(log_f(size * abs_f(sin_f(3.14159265 * fraction)) * 0.318309886) + mirrored);
}
