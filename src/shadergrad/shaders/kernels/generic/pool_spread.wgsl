#include images.wgsl

// Each pixel gathers from the windows that may cover it. Term k counts them back from the last one.
fn combine_terms(i: i32, first: i32, stop: i32) -> f32 {
    let p: vec4i = position_of(i, input_size());
    let padded: vec2i = p.xy + vec2i(u.pad_x, u.pad_y);
    let last_x = min(quotient(padded.x, u.stride_x), u.out_x - 1);
    let last_y = min(quotient(padded.y, u.stride_y), u.out_y - 1);
    var total: f32 = 0.0;
    for (var k = first; k < stop; k++) {
        let reader: vec2i = vec2i(last_x - modulo(k, u.cover_x), last_y - quotient(k, u.cover_x));
        let offset: vec2i = padded - reader * vec2i(u.stride_x, u.stride_y);
        if (min(reader.x, reader.y) >= 0 && offset.x < u.span_x && offset.y < u.span_y) {
            let at = index_of(vec4i(reader, p.zw), output_size());
            #if TO_WINNERS
            if (winners_at(at) == p.y * u.in_x + p.x) { total += dy_at(at); }
            #else
            if (modulo(offset.x, u.dilation_x) == 0 && modulo(offset.y, u.dilation_y) == 0) { total += dy_at(at); }
            #end
        }
    }
    return ${"total" if TO_WINNERS else "divide_f(total, f32(u.taps_y * u.taps_x))"};
}

#include parts.wgsl
