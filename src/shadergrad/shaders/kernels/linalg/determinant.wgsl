// From an LU. The exponents are added apart, so only a determinant that is itself out of range overflows.
#include workspace.wgsl

fn value(i: i32) -> f32 {
    select_matrix(${"i >> 1u" if LOGARITHM else "i"});
    var significand = 1.0;
    var exponent = 0;
    var is_negative = false;
    var least = 0xffffffffu;
    var most = 0u;
    for (var j = 0; j < u.rows; j++) {
        let pivot: f32 = at(j, j);
        let product: f32 = significand * significand_of(pivot);
        exponent += exponent_of(pivot) + exponent_of(product);
        significand = significand_of(product);
        is_negative = is_negative != (has_sign_bit(pivot) != (i32(at(j, u.columns - 1)) != j));
        least = min(least, size_bits(pivot));
        most = max(most, size_bits(pivot));
    }
    let is_usual: bool = most < 0x7f800000u;
    let is_zero: bool = least == 0u && is_usual;
    #if LOGARITHM
    if ((i & 1) == 0) { return select(negated_if(1.0, is_negative), 0.0, is_zero); }
    let centred = select(vec2f(significand, f32(exponent)), vec2f(0.5 * significand, f32(exponent + 1)), significand > 1.5);
    let size: f32 = select(log_f(centred.x) + centred.y * 0.6931471805599453, negative_f(infinity()), is_zero);
    return select(float_from_bits(most), size, is_usual);
    #else
    let size: f32 = select(float_from_bits(most), times_two_to(significand, exponent), is_usual);
    return select(negated_if(size, is_negative), 0.0, is_zero);
    #end
}
