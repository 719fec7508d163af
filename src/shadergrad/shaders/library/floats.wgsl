// Compilers may assume that there is no NaN or infinity, so these go by the bits, and make them from a uniform.
fn float_from_bits(bits: u32) -> f32 { return bitcast<f32>(bits | u32(u.scalar_zero)); }
fn not_a_number() -> f32 { return float_from_bits(0x7fc00000u); }
fn infinity() -> f32 { return float_from_bits(0x7f800000u); }
fn size_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return size_bits(x) > 0x7f800000u; }
fn is_infinite(x: f32) -> bool { return size_bits(x) == 0x7f800000u; }
fn is_finite(x: f32) -> bool { return size_bits(x) < 0x7f800000u; }
fn has_sign_bit(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn copysign_f(x: f32, y: f32) -> f32 { return bitcast<f32>(size_bits(x) | (bitcast<u32>(y) & 0x80000000u)); }
fn negative_f(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }

fn are_ordered(x: f32, y: f32) -> bool { return max(size_bits(x), size_bits(y)) <= 0x7f800000u; }
fn equal_f(x: f32, y: f32) -> bool { return are_ordered(x, y) && x == y; }
fn less_f(x: f32, y: f32) -> bool { return are_ordered(x, y) && x < y; }
fn less_equal_f(x: f32, y: f32) -> bool { return are_ordered(x, y) && x <= y; }
fn maximum_f(x: f32, y: f32) -> f32 { return select(not_a_number(), max(x, y), are_ordered(x, y)); }
fn minimum_f(x: f32, y: f32) -> f32 { return select(not_a_number(), min(x, y), are_ordered(x, y)); }
fn relu_f(x: f32) -> f32 { return select(max(x, 0.0), x, is_nan(x)); }
fn sign_f(x: f32) -> f32 { return select(sign(x), x, is_nan(x)); }

// GPUs multiply by a rounded reciprocal. One correction step makes an exact quotient come out exact.
fn divide_f(x: f32, y: f32) -> f32 {
    let rough: f32 = x / y;
    let corrected: f32 = rough + (x - rough * y) / y;
    return select(rough, corrected, size_bits(rough) != 0u && equal_f(corrected * y, x));
}

fn floor_divide_f(x: f32, y: f32) -> f32 { return floor(divide_f(x, y)); }
fn remainder_f(x: f32, y: f32) -> f32 { return x - floor_divide_f(x, y) * y; }
