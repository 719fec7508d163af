// Normalising a row takes two rounds of sums. The first finds a rough mean and the largest size. The second adds up
// the deviations from that mean, which tell how it was rounded, and their squares. So equal values give exactly 0.
fn epsilon() -> f32 { return ${constant_value("epsilon", RESULT)}; }

// The power of two that brings the row near 1, where squares neither overflow nor underflow.
fn row_scale(largest: f32) -> f32 {
    let exponent = i32(max(size_bits(largest), size_bits(sqrt(abs(epsilon())))) >> 23u);
    return bitcast<f32>((254 - clamp(exponent, 1, 253)) << 23u);
}

fn deviation(x: f32, rough_mean: f32, scale: f32) -> f32 {
    #if CENTRES
    return as_rounded(as_rounded(x * scale) - as_rounded(rough_mean * scale));
    #else
    return as_rounded(x * scale);
    #end
}

fn offset_of(sums: vec2f) -> f32 { return ${"divide_f(sums.x, f32(u.length))" if CENTRES else "0.0"}; }
fn variance_of(sums: vec2f, offset: f32) -> f32 { return maximum_f(sums.y / f32(u.length) - offset * offset, 0.0); }

// What to take off each deviation and then multiply it by, from the sum of the deviations and that of their squares.
fn offset_and_factor(sums: vec2f, scale: f32) -> vec2f {
    // Beside huge values the scaled epsilon underflows, and equal ones would then give 0 / 0.
    let cushion: f32 = max(as_rounded(epsilon() * scale) * scale, min(epsilon(), 1e-30));
    let offset: f32 = offset_of(sums);
    return vec2f(offset, inverseSqrt(variance_of(sums, offset) + cushion));
}
