#include images.wgsl

fn value(i: i32) -> f32 {
    let winner = winners_at(i);
    if (!within(winner, u.in_y * u.in_x)) { return 0.0; }
    let p: vec4i = position_of(i, output_size());
    return x_at(index_of(vec4i(modulo(winner, u.in_x), quotient(winner, u.in_x), p.zw), input_size()));
}
