// The built-in sin, cos and their inverses have only absolute accuracy, and only for small arguments.

// The bits of 1 / (2 pi), 32 at a time. Word 0 is the whole part.
fn turns_per_radian_word(k: i32) -> u32 {
    var word: u32 = 0u;
    word = select(word, 0x28be60dbu, k == 1);
    word = select(word, 0x9391054au, k == 2);
    word = select(word, 0x7f09d5f4u, k == 3);
    word = select(word, 0x7d4d3770u, k == 4);
    word = select(word, 0x36d8a566u, k == 5);
    word = select(word, 0x4f10e410u, k == 6);
    word = select(word, 0x7f9458eau, k == 7);
    return word;
}
fn turns_per_radian_bits(first: i32) -> u32 {
    let shift: u32 = u32(first & 31);
    let k = first >> 5u;
    return (turns_per_radian_word(k) << shift) | ((turns_per_radian_word(k + 1) >> 1u) >> (31u - shift));
}

// A finite |x| as (r, n), where it is r plus n quarter turns plus whole turns, and |r| <= pi / 4.
// This is Payne and Hanek's reduction: the bits of 1 / (2 pi) that would give whole turns are skipped.
fn quarter_turns(x: f32) -> vec2f {
    if (size_bits(x) <= 0x3f490fdbu) { return vec2f(abs_f(x), 0.0); }
    let digits: u32 = digits_of(x);
    let first = i32(size_bits(x) >> 23u) - 118;
    let leading: vec2u = vec2u(turns_per_radian_bits(first + 32), turns_per_radian_bits(first));
    let carried: u32 = multiply_high(digits, turns_per_radian_bits(first + 64));
    let turn: vec2u = add_l(multiply_l(vec2u(digits, 0u), leading), vec2u(carried, 0u));
    let quarters: u32 = (turn.y + 0x20000000u) >> 30u;
    let rest: vec2u = vec2u(turn.x, turn.y - (quarters << 30u));
    let size: vec2u = abs_l(rest);
    let angle: f32 = (f32(size.y) + f32(size.x) * 2.3283064365386963e-10) * 1.4629180792671596e-9;
    return vec2f(negated_if(angle, i32(rest.y) < 0), f32(quarters));
}

// sin(r + quarters * pi / 2) for |r| <= pi / 4, by Taylor series.
fn sine_of_parts(r: f32, quarters: i32) -> f32 {
    let z: f32 = r * r;
    let sine: f32 = r + r * z * (-0.166666667 + z * (0.00833333333 + z * (-0.000198412698 + z * 0.00000275573192)));
    let cosine: f32 = 1.0 + z * (-0.5 + z * (0.0416666667 + z * (-0.00138888889 + z * (0.0000248015873 - z * 2.75573192e-7))));
    return negated_if(select(sine, cosine, (quarters & 1) != 0), (quarters & 2) != 0);
}
fn sin_f(x: f32) -> f32 {
    let parts: vec2f = quarter_turns(x);
    return select(not_a_number(), negated_if(sine_of_parts(parts.x, i32(parts.y)), has_sign_bit(x)), is_finite(x));
}
fn cos_f(x: f32) -> f32 {
    let parts: vec2f = quarter_turns(x);
    return select(not_a_number(), sine_of_parts(parts.x, i32(parts.y) + 1), is_finite(x));
}
fn tan_f(x: f32) -> f32 {
    let parts: vec2f = quarter_turns(x);
    let ratio: f32 = sine_of_parts(parts.x, i32(parts.y)) / sine_of_parts(parts.x, i32(parts.y) + 1);
    return select(not_a_number(), negated_if(ratio, has_sign_bit(x)), is_finite(x));
}

// atan(t) for 0 <= t <= 1, by Taylor series around 0 or around 1.
fn atan_of_fraction(t: f32) -> f32 {
    let is_far: bool = t > 0.414213562;
    let s: f32 = select(t, as_rounded(t - 1.0) / (t + 1.0), is_far);
    let z: f32 = s * s;
    let near: f32 = s + s * z * (-0.333333333 + z * (0.2 + z * (-0.142857143 + z * (0.111111111 + z * (-0.0909090909
        + z * (0.0769230769 + z * (-0.0666666667 + z * 0.0588235294)))))));
    return select(near, as_rounded(near) + 0.785398163, is_far);
}
fn atan2_f(y: f32, x: f32) -> f32 {
    let large: f32 = bitcast<f32>(max(size_bits(x), size_bits(y)));
    let small: f32 = bitcast<f32>(min(size_bits(x), size_bits(y)));
    // Dividing the significands keeps a reciprocal from leaving the range of floats.
    var ratio: f32 = times_two_to(significand_of(small) / significand_of(large), exponent_of(small) - exponent_of(large));
    if (is_infinite(large)) { ratio = f32(is_infinite(small)); }
    if (is_zero_f(small)) { ratio = 0.0; }
    var angle: f32 = atan_of_fraction(ratio);
    if (size_bits(y) > size_bits(x)) {
        angle = 1.57079633 - negated_if(angle, has_sign_bit(x));
    } else if (has_sign_bit(x)) {
        angle = 3.14159265 - angle;
    }
    return select(copysign_f(angle, y), large, is_nan(large));
}
fn other_side(x: f32) -> f32 { return sqrt_f(as_rounded(1.0 - x) * as_rounded(1.0 + x)); }
fn asin_f(x: f32) -> f32 { return atan2_f(x, other_side(x)); }
fn acos_f(x: f32) -> f32 { return atan2_f(other_side(x), x); }

// exp(-2 pi i steps / count) for 0 <= steps < count, where `angle` is pi / (2 count). Whole quarter turns are taken off
// in integers, so they are exact, and the error elsewhere doesn't grow with the count.
fn root_of_unity(steps: i32, count: i32, angle: f32) -> vec2f {
    let quarters = i32(f32(steps) * angle * 2.54647909 + 0.5);
    let rest: f32 = f32(i32(4u * u32(steps) - u32(quarters) * u32(count))) * angle;
    return vec2f(sine_of_parts(rest, quarters + 1), sine_of_parts(rest, quarters + 2));
}
