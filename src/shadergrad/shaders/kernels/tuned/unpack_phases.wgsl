// Adds the parts of conv2d_backprop_input_packed, in NHWC order. A row here is one group of one pixel.
#include plane_quad.wgsl

fn padded_quad(place: i32, q: i32) -> ${T4} {
    let pixel = quotient(place, u.groups);
    let x = modulo(pixel, u.in_x);
    let in_phase = quotient(x, u.stride_x);
    let run = (quotient(pixel, u.in_x) * u.stride_x + modulo(x, u.stride_x)) * u.runs + quotient(in_phase, ${BLOCK});
    let first = run * u.parts * u.pixel_quads + modulo(place, u.groups) * u.channel_quads + q;
    let plane = modulo(in_phase, ${BLOCK});
    var total: ${T4} = plane_quad(first, plane);
    #if not FRAGMENT
    for (var part = 1; part < u.parts; part++) { total += plane_quad(first + part * u.pixel_quads, plane); }
    #end
    return total;
}

#include padded_rows.wgsl
