// A power of two near each size, which has a reciprocal.
fn value(i: i32) -> f32 {
    let size: f32 = sizes_at(i);
    return select(bitcast<f32>(clamp(size_bits(size) >> 23u, 1u, 252u) << 23u), 1.0, is_zero_f(size) || !is_finite(size));
}
