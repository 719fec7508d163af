// Compilers may assume that there is no NaN or infinity, so these go by the bits, and make them from a uniform.
fn float_from_bits(bits: u32) -> f32 { return bitcast<f32>(bits | u32(u.scalar_zero)); }
fn not_a_number() -> f32 { return float_from_bits(0x7fc00000u); }
fn infinity() -> f32 { return float_from_bits(0x7f800000u); }
fn size_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return size_bits(x) > 0x7f800000u; }
fn is_infinite(x: f32) -> bool { return size_bits(x) == 0x7f800000u; }
fn is_finite(x: f32) -> bool { return size_bits(x) < 0x7f800000u; }
fn is_zero_f(x: f32) -> bool { return size_bits(x) == 0u; }
fn has_sign_bit(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn abs_f(x: f32) -> f32 { return bitcast<f32>(size_bits(x)); }
fn copysign_f(x: f32, y: f32) -> f32 { return bitcast<f32>(size_bits(x) | (bitcast<u32>(y) & 0x80000000u)); }
fn negative_f(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }
fn negated_if(x: f32, condition: bool) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ (u32(condition) << 31u)); }

// The same value, which the compiler can't reassociate with what uses it.
fn as_rounded(x: f32) -> f32 { return float_from_bits(bitcast<u32>(x)); }
// The leading 12 bits. The product of two of these is exact.
fn leading_bits(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u); }

// Comparing integers keeps subnormal numbers apart on hardware that flushes them to zero.
fn ordinal_f(x: f32) -> i32 { return select(bitcast<i32>(x), -i32(size_bits(x)), has_sign_bit(x)); }
fn are_ordered(x: f32, y: f32) -> bool { return max(size_bits(x), size_bits(y)) <= 0x7f800000u; }
fn equal_f(x: f32, y: f32) -> bool { return !is_nan(x) && ordinal_f(x) == ordinal_f(y); }
fn less_f(x: f32, y: f32) -> bool { return are_ordered(x, y) && ordinal_f(x) < ordinal_f(y); }
fn less_equal_f(x: f32, y: f32) -> bool { return are_ordered(x, y) && ordinal_f(x) <= ordinal_f(y); }
fn maximum_f(x: f32, y: f32) -> f32 { return select(not_a_number(), max(x, y), are_ordered(x, y)); }
fn minimum_f(x: f32, y: f32) -> f32 { return select(not_a_number(), min(x, y), are_ordered(x, y)); }
fn relu_f(x: f32) -> f32 { return select(max(x, 0.0), x, is_nan(x)); }
fn sign_f(x: f32) -> f32 { return select(select(copysign_f(1.0, x), 0.0, is_zero_f(x)), x, is_nan(x)); }

// A finite, nonzero |x| is significand_of(x) * 2^exponent_of(x), with the significand in [1, 2).
fn normalised_bits(x: f32) -> i32 {
    let size = i32(size_bits(x));
    return select(size, bitcast<i32>(f32(size)) - 0x4a800000, size < 0x800000);
}
fn exponent_of(x: f32) -> i32 { return (normalised_bits(x) >> 23u) - 127; }
fn significand_of(x: f32) -> f32 { return bitcast<f32>((normalised_bits(x) & 0x7fffff) | 0x3f800000); }

// x * 2^n, in two steps because 2^n alone may be out of range.
fn times_two_to(x: f32, n: i32) -> f32 {
    let bounded = clamp(n, -252, 254);
    let first = bounded >> 1u;
    return as_rounded(x * bitcast<f32>((first + 127) << 23u)) * bitcast<f32>((bounded - first + 127) << 23u);
}

fn nextafter_f(x: f32, y: f32) -> f32 {
    if (!are_ordered(x, y)) { return not_a_number(); }
    if (equal_f(x, y)) { return y; }
    if (is_zero_f(x)) { return float_from_bits((bitcast<u32>(y) & 0x80000000u) | 1u); }
    return bitcast<f32>(bitcast<i32>(x) + select(-1, 1, less_f(x, y) != has_sign_bit(x)));
}
fn nextafter_g(x: f32, y: f32) -> f32 {
    if (!are_ordered(x, y)) { return not_a_number(); }
    if (equal_f(x, y)) { return y; }
    if (is_zero_f(x)) { return float_from_bits((bitcast<u32>(y) & 0x80000000u) | 0x10000u); }
    return bitcast<f32>(bitcast<i32>(x) + select(-0x10000, 0x10000, less_f(x, y) != has_sign_bit(x)));
}
fn nextafter_h(x: f32, y: f32) -> f32 {
    if (!are_ordered(x, y)) { return not_a_number(); }
    if (equal_f(x, y)) { return y; }
    if (is_zero_f(x)) { return copysign_f(5.9604644775390625e-8, y); }
    let away = select(-1, 1, less_f(x, y) != has_sign_bit(x));
    let normal: f32 = bitcast<f32>(min(i32(size_bits(x)), 0x47800000) + away * 0x2000);
    let subnormal: f32 = abs_f(x) + f32(away) * 5.9604644775390625e-8;
    return copysign_f(select(normal, subnormal, size_bits(x) <= 0x38800000u), x);
}
