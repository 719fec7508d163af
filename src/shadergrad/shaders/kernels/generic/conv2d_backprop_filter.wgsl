#include images.wgsl

// Term k is an output pixel, counted over the whole batch.
fn combine_terms(i: i32, first: i32, stop: i32) -> ${T} {
    let taps = u.taps_y * u.taps_x;
    let tap = modulo(i, taps);
    let own_filter = quotient(i, taps * u.group_channels);
    let channel = quotient(own_filter, u.group_filters) * u.group_channels + modulo(quotient(i, taps), u.group_channels);
    var total: ${T} = ${T}(0);
    for (var k = first; k < stop; k++) {
        let row = quotient(k, u.out_x);
        let p: vec4i = vec4i(modulo(k, u.out_x), modulo(row, u.out_y), own_filter, quotient(row, u.out_y));
        let seen: vec2i = seen_through(tap, p.xy);
        if (is_in_input(seen)) {
            let x: ${T} = x_at(index_of(vec4i(seen, channel, p.w), input_size()));
            let y: ${T} = dy_at(index_of(p, output_size()));
            #include multiply_add.wgsl
        }
    }
    return total;
}

#include parts.wgsl
