#include images.wgsl

// Term k is tap k / group_filters, and filter k % group_filters. Taps that the stride makes dead are skipped whole.
fn combine_terms(i: i32, first: i32, stop: i32) -> ${T} {
    let p: vec4i = position_of(i, input_size());
    let depth = u.group_filters;
    let first_filter = quotient(p.z, u.group_channels) * depth;
    let weights = first_filter * u.group_channels + modulo(p.z, u.group_channels);
    var total: ${T} = ${T}(0);
    for (var tap = quotient(first, depth); tap * depth < stop; tap++) {
        let shifted: vec2i = p.xy - tap_offset(tap);
        let reader: vec2i = vec2i(quotient(shifted.x, u.stride_x), quotient(shifted.y, u.stride_y));
        let is_live: bool = reader.x * u.stride_x == shifted.x && reader.y * u.stride_y == shifted.y;
        if (is_live && min(shifted.x, shifted.y) >= 0 && reader.x < u.out_x && reader.y < u.out_y) {
            let pixel = index_of(vec4i(reader, first_filter, p.w), output_size());
            for (var f = max(first - tap * depth, 0); f < min(stop - tap * depth, depth); f++) {
                let x: ${T} = dy_at(pixel + f * channel_stride(output_size()));
                let y: ${T} = w_at(weights + (tap * u.filters + f) * u.group_channels);
                #include multiply_add.wgsl
            }
        }
    }
    return total;
}

#include parts.wgsl
