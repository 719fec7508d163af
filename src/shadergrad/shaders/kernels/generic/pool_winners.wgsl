#include images.wgsl

fn combine_terms(i: i32, first: i32, stop: i32) -> i32 {
    let p: vec4i = position_of(i, output_size());
    let largest: f32 = y_at(i);
    for (var tap = first; tap < stop; tap++) {
        let seen: vec2i = seen_through(tap, p.xy);
        if (is_in_input(seen)) {
            let candidate: f32 = x_at(index_of(vec4i(seen, p.zw), input_size()));
            if (is_nan(candidate) || equal_f(candidate, largest)) { return seen.y * u.in_x + seen.x; }
        }
    }
    return u.in_y * u.in_x;
}

#include parts.wgsl
