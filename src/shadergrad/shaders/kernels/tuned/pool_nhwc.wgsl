// Four channels of one output pixel.
fn quad(q: i32) -> ${T4} {
    let quads = u.channels >> 2u;
    let pixel = quotient(q, quads);
    let row = quotient(pixel, u.out_x);
    let image = quotient(row, u.out_y);
    let left = (pixel - row * u.out_x) * u.stride_x - u.pad_x;
    let top = (row - image * u.out_y) * u.stride_y - u.pad_y;
    var total: ${T4} = ${T4}(${constant_value("start", RESULT)});
    for (var y = top; y < top + u.taps_y * u.dilation_y; y += u.dilation_y) {
        for (var x = left; x < left + u.taps_x * u.dilation_x; x += u.dilation_x) {
            if (within(y, u.in_y) && within(x, u.in_x)) {
                let term: ${T4} = x_quad(((image * u.in_y + y) * u.in_x + x - pixel) * quads + q);
                #for lane in "xyzw"
                total.${lane} = ${scalar_call(COMBINE, RESULT, "total." + lane, "term." + lane)};
                #end
            }
        }
    }
    #if COMBINE == "add"
    #for lane in "xyzw"
    total.${lane} = divide_f(total.${lane}, f32(u.taps_y * u.taps_x));
    #end
    #end
    return total;
}
