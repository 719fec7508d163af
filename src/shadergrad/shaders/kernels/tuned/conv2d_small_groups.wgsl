// An invocation computes four filters at PIXELS neighbouring outputs in a row. Its neighbours take the next filters,
// of other groups too, so loads and stores run along the channels. The filter is (rows, columns, channels, filters).
fn block(n: i32) {
    #include pixel_run.wgsl
    let in_quads = u.channels >> 2u;
    let first_quad = (quotient(4 * own_quad, u.group_filters) * u.group_channels) >> 2u;
    #for p in range(PIXELS)
    var sum${p} = ${T4}();
    #end
    for (var tap_y = 0; tap_y < u.taps_y; tap_y++) {
        let y = top + tap_y * u.dilation_y;
        let start = ((image * u.in_y + y) * u.in_x + left) * in_quads + first_quad;
        for (var channel = 0; channel < u.group_channels; channel += 4) {
            #for x in sorted(set(p * STRIDE + t * DILATION for p in range(PIXELS) for t in range(TAPS)))
            var pixel${x} = ${T4}();
            if (within(y, u.in_y) && within(left + ${x}, u.in_x)) { pixel${x} = x_quad(start + ${x} * in_quads + (channel >> 2u)); }
            #end
            #for t in range(TAPS)
            #for k, lane in enumerate("xyzw")
            let weight${t}${lane}: ${T4} = w_quad(((tap_y * ${TAPS} + ${t}) * u.group_channels + channel + ${k}) * u.quads + own_quad);
            #for p in range(PIXELS)
            sum${p} += pixel${p * STRIDE + t * DILATION}.${lane} * weight${t}${lane};
            #end
            #end
            #end
        }
    }
    #include pixel_run_store.wgsl
}
