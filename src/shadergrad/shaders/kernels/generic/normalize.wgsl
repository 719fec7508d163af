#include row_moments.wgsl

fn value(i: i32) -> f32 {
    let row = quotient(i, u.length);
    let rough: vec4f = rough_quad(row);
    let scale: f32 = row_scale(rough.z);
    let adjustment: vec2f = offset_and_factor(moments_quad(row).xy, scale);
    return as_rounded(deviation(x_at(i), rough.x, scale) - adjustment.x) * adjustment.y;
}
