// A complex number is a vec2f. Infinities, NaN and the sides of branch cuts are as in the array API standard.
fn real_c(x: f32) -> vec2f { return vec2f(x, float_from_bits(0u)); }
fn conj_c(z: vec2f) -> vec2f { return vec2f(z.x, negative_f(z.y)); }
fn negative_c(z: vec2f) -> vec2f { return vec2f(negative_f(z.x), negative_f(z.y)); }
fn times_i(z: vec2f) -> vec2f { return vec2f(negative_f(z.y), z.x); }
fn over_i(z: vec2f) -> vec2f { return vec2f(z.y, negative_f(z.x)); }
fn as_rounded_c(z: vec2f) -> vec2f { return vec2f(as_rounded(z.x), as_rounded(z.y)); }
fn larger_size_bits(z: vec2f) -> u32 { return max(size_bits(z.x), size_bits(z.y)); }
fn is_zero_c(z: vec2f) -> bool { return larger_size_bits(z) == 0u; }
fn is_nan_c(z: vec2f) -> bool { return larger_size_bits(z) > 0x7f800000u; }
fn is_finite_c(z: vec2f) -> bool { return larger_size_bits(z) < 0x7f800000u; }
fn is_infinite_c(z: vec2f) -> bool { return is_infinite(z.x) || is_infinite(z.y); }
fn equal_c(a: vec2f, b: vec2f) -> bool { return equal_f(a.x, b.x) && equal_f(a.y, b.y); }
fn abs_c(z: vec2f) -> f32 { return hypot_f(z.x, z.y); }
fn round_c(z: vec2f) -> vec2f { return vec2f(copysign_f(round(z.x), z.x), copysign_f(round(z.y), z.y)); }
fn add_c(a: vec2f, b: vec2f) -> vec2f { return as_rounded_c(a + b); }
fn subtract_c(a: vec2f, b: vec2f) -> vec2f { return as_rounded_c(a - b); }
fn multiply_c(a: vec2f, b: vec2f) -> vec2f { return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Smith's method, which squares nothing and so doesn't overflow early.
fn divide_c(a: vec2f, b: vec2f) -> vec2f {
    if (is_zero_c(b)) { return a * infinity(); }
    let is_steep: bool = size_bits(b.y) > size_bits(b.x);
    let above: vec2f = select(a, over_i(a), is_steep);
    let below: vec2f = select(b, over_i(b), is_steep);
    let slope: f32 = as_rounded(divide_f(below.y, below.x));
    let size: f32 = as_rounded(below.x + below.y * slope);
    return vec2f(divide_f(as_rounded(above.x + above.y * slope), size), divide_f(as_rounded(above.y - above.x * slope), size));
}

fn sign_c(z: vec2f) -> vec2f {
    if (is_zero_c(z)) { return vec2f(0.0); }
    if (is_infinite(z.x) && !is_infinite(z.y)) { return vec2f(copysign_f(1.0, z.x), 0.0); }
    if (is_infinite(z.y) && !is_infinite(z.x)) { return vec2f(0.0, copysign_f(1.0, z.y)); }
    if (!is_finite_c(z)) { return vec2f(not_a_number()); }
    let shift = -exponent_of(bitcast<f32>(larger_size_bits(z)));
    let scaled: vec2f = as_rounded_c(vec2f(times_two_to(z.x, shift), times_two_to(z.y, shift)));
    let size: f32 = abs_c(scaled);
    return vec2f(divide_f(scaled.x, size), divide_f(scaled.y, size));
}

fn sqrt_c(z: vec2f) -> vec2f {
    if (is_infinite(z.y)) { return vec2f(infinity(), z.y); }
    if (is_zero_c(z)) { return vec2f(0.0, z.y); }
    var larger: f32 = infinity();
    var smaller: f32 = select(0.0, z.y, is_nan(z.y));
    if (!is_infinite(z.x)) {
        let root_of_scale: f32 = select(2.0, 0.5, larger_size_bits(z) > 0x3f800000u);
        let scaled: vec2f = as_rounded_c(z * as_rounded(root_of_scale * root_of_scale));
        larger = as_rounded(sqrt_f(0.5 * abs_f(scaled.x) + 0.5 * abs_c(scaled)) / root_of_scale);
        smaller = divide_f(abs_f(z.y), as_rounded(2.0 * larger));
    }
    if (has_sign_bit(z.x)) { return vec2f(smaller, copysign_f(larger, z.y)); }
    return vec2f(larger, copysign_f(smaller, z.y));
}

// A product in which zero wins over infinity and NaN.
fn times_or_zero(a: f32, b: f32) -> f32 {
    return select(a * b, float_from_bits((bitcast<u32>(a) ^ bitcast<u32>(b)) & 0x80000000u), is_zero_f(a) || is_zero_f(b));
}
// (cos(angle), sin(angle))
fn cosine_and_sine(angle: f32) -> vec2f {
    let parts: vec2f = quarter_turns(angle);
    let sine: f32 = negated_if(sine_of_parts(parts.x, i32(parts.y)), has_sign_bit(angle));
    return select(vec2f(not_a_number()), vec2f(sine_of_parts(parts.x, i32(parts.y) + 1), sine), is_finite(angle));
}
// exp(x) * 2^shift * unit, whose parts may fit where the exponential doesn't.
fn exp_times(unit: vec2f, x: f32, shift: i32) -> vec2f {
    let is_large: bool = less_f(88.0, x);
    let first: f32 = scaled_exp(select(x, 0.5 * x, is_large), shift);
    let second: f32 = select(1.0, scaled_exp(0.5 * x, 0), is_large);
    return vec2f(as_rounded(first * unit.x) * second, times_or_zero(as_rounded(times_or_zero(first, unit.y)), second));
}
fn exp_c(z: vec2f) -> vec2f {
    if (is_infinite(z.x) && !is_finite(z.y)) { return select(vec2f(z.x, not_a_number()), vec2f(0.0), has_sign_bit(z.x)); }
    return select(vec2f(not_a_number()), exp_times(cosine_and_sine(z.y), z.x, 0), is_finite(z.y));
}
fn expm1_c(z: vec2f) -> vec2f {
    let whole: vec2f = exp_c(z);
    if (size_bits(z.x) >= 0x3f800000u) { return vec2f(whole.x - 1.0, whole.y); }
    let sine: f32 = sin_f(0.5 * z.y);
    let fall: f32 = as_rounded(2.0 * sine * sine);
    return vec2f(expm1_f(z.x) * as_rounded(1.0 - fall) - fall, whole.y);
}

// log |z|
fn log_of_size(z: vec2f) -> f32 {
    let larger: f32 = bitcast<f32>(larger_size_bits(z));
    let smaller: f32 = bitcast<f32>(min(size_bits(z.x), size_bits(z.y)));
    if (less_f(0.6, larger) && less_f(larger, 1.4)) {
        return 0.5 * log1p_f(as_rounded(larger - 1.0) * as_rounded(larger + 1.0) + smaller * smaller);
    }
    let is_huge: bool = size_bits(larger) > 0x7e000000u;
    return log_f(abs_c(select(z, 0.5 * z, is_huge))) + select(0.0, 0.693147181, is_huge);
}
fn log_c(z: vec2f) -> vec2f { return vec2f(log_of_size(z), atan2_f(z.y, z.x)); }
fn log1p_c(z: vec2f) -> vec2f {
    let whole: vec2f = log_c(vec2f(as_rounded(1.0 + z.x), z.y));
    if (larger_size_bits(z) >= 0x3f000000u) { return whole; }
    return vec2f(0.5 * log1p_f(z.x * as_rounded(2.0 + z.x) + z.y * z.y), whole.y);
}

fn pow_c(a: vec2f, b: vec2f) -> vec2f {
    if (is_zero_c(b)) { return vec2f(1.0, 0.0); }
    if (is_zero_c(a)) { return select(vec2f(not_a_number()), vec2f(0.0), less_f(0.0, b.x)); }
    if (!is_zero_f(b.y) || size_bits(b.x) >= 0x42c80000u || !equal_f(floor(b.x), b.x)) {
        return exp_c(as_rounded_c(multiply_c(b, log_c(a))));
    }
    // Whole powers below 100 are by squaring, as in NumPy: exact where the result is.
    var product: vec2f = a;
    let bits = i32(abs(b.x));
    for (var bit = i32(1u << u32(exponent_of(b.x))) >> 1u; bit > 0; bit = bit >> 1u) {
        product = multiply_c(product, product);
        if ((bits & bit) != 0) { product = multiply_c(product, a); }
    }
    return select(product, divide_c(real_c(1.0), product), has_sign_bit(b.x));
}

// sinh(z), or cosh(z) if `is_even`.
fn hyperbolic_c(z: vec2f, is_even: bool) -> vec2f {
    if (is_infinite(z.x) && !is_finite(z.y)) { return vec2f(infinity(), not_a_number()); }
    let unit: vec2f = cosine_and_sine(z.y);
    if (less_f(88.0, abs_f(z.x))) {
        let size: vec2f = exp_times(unit, abs_f(z.x), -1);
        return vec2f(negated_if(size.x, has_sign_bit(z.x) && !is_even), negated_if(size.y, has_sign_bit(z.x) && is_even));
    }
    let both: vec2f = vec2f(sinh_f(z.x), cosh_f(z.x));
    let factors: vec2f = select(both, both.yx, is_even);
    return vec2f(times_or_zero(factors.x, unit.x), times_or_zero(factors.y, unit.y));
}
fn sinh_c(z: vec2f) -> vec2f { return hyperbolic_c(z, false); }
fn cosh_c(z: vec2f) -> vec2f { return hyperbolic_c(z, true); }
fn tanh_c(z: vec2f) -> vec2f {
    let unit: vec2f = cosine_and_sine(z.y);
    if (is_infinite(z.x)) { return vec2f(copysign_f(1.0, z.x), times_or_zero(0.0, unit.x * unit.y)); }
    if (!is_finite(z.y)) { return vec2f(select(not_a_number(), z.x, is_zero_f(z.x)), not_a_number()); }
    if (is_nan(z.x)) { return vec2f(z.x, times_or_zero(z.x, z.y)); }
    if (less_f(11.0, abs_f(z.x))) {
        return vec2f(copysign_f(1.0, z.x), times_or_zero(unit.x * unit.y, scaled_exp(-2.0 * abs_f(z.x), 2)));
    }
    let rising: f32 = sinh_f(z.x);
    let below: f32 = as_rounded(rising * rising + unit.x * unit.x);
    return vec2f(divide_f(rising * cosh_f(z.x), below), divide_f(unit.x * unit.y, below));
}
fn sin_c(z: vec2f) -> vec2f { return over_i(sinh_c(times_i(z))); }
fn cos_c(z: vec2f) -> vec2f { return cosh_c(times_i(z)); }
fn tan_c(z: vec2f) -> vec2f { return over_i(tanh_c(times_i(z))); }

// The real parts of asin(z) and acos(z), and the size of their imaginary parts. By Kahan's formulas, which don't cancel.
fn arcs_c(z: vec2f) -> vec3f {
    let height: f32 = abs_f(z.y);
    if (larger_size_bits(z) > 0x4c000000u) {
        if (is_zero_f(z.x) && is_nan(z.y)) { return vec3f(z.x, 1.57079633, z.y); }
        return vec3f(atan2_f(z.x, height), atan2_f(height, z.x), log_of_size(z) + 0.693147181);
    }
    let left: vec2f = sqrt_c(vec2f(as_rounded(1.0 - z.x), height));
    let right: vec2f = sqrt_c(vec2f(as_rounded(1.0 + z.x), height));
    let sine_angle: f32 = atan2_f(z.x, left.x * right.x + left.y * right.y);
    return vec3f(sine_angle, 2.0 * atan2_f(left.x, right.x), asinh_f(left.x * right.y + left.y * right.x));
}
fn asin_c(z: vec2f) -> vec2f {
    let parts: vec3f = arcs_c(z);
    return vec2f(parts.x, copysign_f(parts.z, z.y));
}
fn acos_c(z: vec2f) -> vec2f {
    let parts: vec3f = arcs_c(z);
    return vec2f(parts.y, copysign_f(parts.z, negative_f(z.y)));
}
fn acosh_c(z: vec2f) -> vec2f {
    let parts: vec3f = arcs_c(z);
    return vec2f(parts.z, copysign_f(parts.y, z.y));
}
fn asinh_c(z: vec2f) -> vec2f { return over_i(asin_c(times_i(z))); }
fn atanh_c(z: vec2f) -> vec2f {
    let quarter_turn: f32 = select(copysign_f(1.57079633, z.y), z.y, is_nan(z.y));
    if (is_infinite_c(z) || (is_zero_f(z.x) && is_nan(z.y))) { return vec2f(copysign_f(0.0, z.x), quarter_turn); }
    if (is_nan_c(z)) { return vec2f(not_a_number()); }
    if (larger_size_bits(z) > 0x4c000000u) { return vec2f(copysign_f(divide_c(real_c(1.0), z).x, z.x), quarter_turn); }
    let width: f32 = abs_f(z.x);
    let gap: vec2f = vec2f(as_rounded(1.0 - width), z.y);
    var size: f32 = 0.25 * log1p_f(4.0 * width / as_rounded(gap.x * gap.x + gap.y * gap.y));
    if (larger_size_bits(gap) < 0x30000000u) { size = 0.5 * (0.693147181 - log_f(abs_f(z.y))); }
    let angle: f32 = atan2_f(2.0 * abs_f(z.y), as_rounded(gap.x * as_rounded(1.0 + width) - z.y * z.y));
    return vec2f(copysign_f(size, z.x), copysign_f(0.5 * angle, z.y));
}
fn atan_c(z: vec2f) -> vec2f { return over_i(atanh_c(times_i(z))); }
