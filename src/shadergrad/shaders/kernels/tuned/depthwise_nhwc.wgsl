// An invocation computes four channels of PIXELS neighbouring outputs in a row, and reads each input that they
// share only once. The filter is (rows, columns, channel quads).
fn block(n: i32) {
    #include pixel_run.wgsl
    let zero: ${T4} = ${T4}(${T}(0));
    #for p in range(PIXELS)
    var sum${p}: ${T4} = zero;
    #end
    for (var tap_y = 0; tap_y < ${TAPS[0]}; tap_y++) {
        let y = top + tap_y * u.dilation_y;
        let start = ((image * u.in_y + y) * u.in_x + left) * u.quads + own_quad;
        #if HALF
        #for x in sorted(set(p * STRIDE + t * DILATION for p in range(PIXELS) for t in range(TAPS[1])))
        var packed${x}: vec2u = vec2u(0u);
        if (within(y, u.in_y) && within(left + ${x}, u.in_x)) { packed${x} = x_element(start + ${x} * u.quads); }
        #end
        #end
        #for x in sorted(set(p * STRIDE + t * DILATION for p in range(PIXELS) for t in range(TAPS[1])))
        #if HALF
        let pixel${x}: vec4f = unpack_${HALF}(packed${x});
        #else
        var pixel${x}: ${T4} = zero;
        if (within(y, u.in_y) && within(left + ${x}, u.in_x)) { pixel${x} = x_quad(start + ${x} * u.quads); }
        #end
        #end
        #for t in range(TAPS[1])
        let weight${t}: ${T4} = w_quad((tap_y * ${TAPS[1]} + ${t}) * u.quads + own_quad);
        #for p in range(PIXELS)
        sum${p} += pixel${p * STRIDE + t * DILATION} * weight${t};
        #end
        #end
    }
    #include pixel_run_store.wgsl
}
