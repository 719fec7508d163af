#include images.wgsl

// Term k is tap k / group_channels, and channel k % group_channels.
fn combine_terms(i: i32, first: i32, stop: i32) -> ${T} {
    let p: vec4i = position_of(i, output_size());
    let depth = u.group_channels;
    let taps = u.taps_y * u.taps_x;
    var total: ${T} = ${T}(0);
    for (var tap = quotient(first, depth); tap * depth < stop; tap++) {
        let seen: vec2i = seen_through(tap, p.xy);
        if (is_in_input(seen)) {
            let pixel = index_of(vec4i(seen, quotient(p.z, u.group_filters) * depth, p.w), input_size());
            for (var c = max(first - tap * depth, 0); c < min(stop - tap * depth, depth); c++) {
                let x: ${T} = x_at(pixel + c * channel_stride(input_size()));
                let y: ${T} = w_at((p.z * depth + c) * taps + tap);
                #include multiply_add.wgsl
            }
        }
    }
    return total;
}

#include parts.wgsl
