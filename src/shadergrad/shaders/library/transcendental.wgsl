// log(1 + x) for |x| < 0.42, as 2 atanh(x / (2 + x)). The built-in has only absolute accuracy near 1.
fn log1p_small(x: f32) -> f32 {
    let s: f32 = x / (2.0 + x);
    let z: f32 = s * s;
    return 2.0 * s * (1.0 + z * (0.333333333 + z * (0.2 + z * (0.142857143 + z * (0.111111111 + z * 0.0909090909)))));
}
fn log_f(x: f32) -> f32 {
    if (size_bits(x) == 0u) { return negative_f(infinity()); }
    if (has_sign_bit(x)) { return not_a_number(); }
    if (!is_finite(x)) { return x; }
    return select(log(x), log1p_small(x - 1.0), abs(x - 1.0) < 0.4);
}
fn log1p_f(x: f32) -> f32 { return select(log_f(1.0 + x), log1p_small(x), less_f(abs(x), 0.4)); }

fn expm1_f(x: f32) -> f32 {
    let series: f32 = x * (1.0 + x * (0.5 + x * (0.166666667 + x * (0.0416666667 + x * (0.00833333333
        + x * (0.00138888889 + x * (0.000198412698 + x * 0.0000248015873)))))));
    return select(exp(x) - 1.0, series, less_f(abs(x), 0.5));
}

fn tanh_f(x: f32) -> f32 {
    let grown: f32 = expm1_f(2.0 * min(abs(x), 10.0));
    return select(copysign_f(select(grown / (grown + 2.0), 1.0, abs(x) > 9.0), x), x, is_nan(x));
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
    return select(select(copysign_f(1.0 - tail * exp(-z), x), near, abs(x) < 1.0), x, is_nan(x));
}

fn pow_f(x: f32, y: f32) -> f32 {
    if (size_bits(y) == 0u || equal_f(x, 1.0)) { return 1.0; }
    if (!are_ordered(x, y)) { return not_a_number(); }
    let is_whole: bool = floor(y) == y;
    if (is_whole && abs(y) < 64.0) {
        // By squaring: exact where the result is.
        var product: f32 = 1.0;
        var square: f32 = x;
        for (var bits = i32(abs(y)); bits != 0; bits = bits >> 1u) {
            if ((bits & 1) != 0) { product *= square; }
            square *= square;
        }
        return select(product, divide_f(1.0, product), y < 0.0);
    }
    if (x < 0.0 && is_finite(x) && !is_whole) { return not_a_number(); }
    let size: f32 = select(exp(y * log_f(abs(x))), 1.0, abs(x) == 1.0);
    let is_odd: bool = is_whole && floor(0.5 * y) != 0.5 * y;
    return select(size, copysign_f(size, x), is_odd);
}
