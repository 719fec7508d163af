// Dividing by a pivot.
// A GPU takes subnormal numbers for zeros.
fn is_no_pivot(x: f32) -> bool { return size_bits(x) < 0x800000u; }

// It divides by multiplying with the reciprocal, which is subnormal past 2^126.
fn over_pivot(x: f32, pivot: f32) -> f32 {
    let factor: f32 = select(1.0, 0.25, size_bits(pivot) > 0x7e000000u);
    return divide_f(as_rounded(x * factor), as_rounded(pivot * factor));
}
