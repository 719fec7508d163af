// Four neighbouring terms of an NHWC image patch, whose terms run over channels, then columns, then rows of taps.
// The including file defines the patch: `patch_channels`, `patch_width` in taps, and `tap_index`, which gives the
// index of a tap's first channel, or -1 in the padding.
fn patch_quad(origin: vec4i, term: i32, stop: i32) -> ${FETCHED} {
    let tap = quotient(term, patch_channels());
    var channel = term - tap * patch_channels();
    var tap_y = quotient(tap, patch_width());
    var tap_x = tap - tap_y * patch_width();
    var lanes: ${FETCHED} = no_terms();
    #if WHOLE_QUADS
    let start = tap_index(origin, tap_x, tap_y);
    if (term < stop && start >= 0) { lanes = image_${FETCH}((start + channel) >> 2u); }
    #else
    #for step, lane in enumerate("xyzw")
    #if step
    // Counting on spares two divisions a term.
    channel++;
    if (channel == patch_channels()) { channel = 0; tap_x++; }
    if (tap_x == patch_width()) { tap_x = 0; tap_y++; }
    #end
    let start${step} = tap_index(origin, tap_x, tap_y);
    let is_real${step}: bool = term + ${step} < stop && start${step} >= 0;
    #if LOADS_ALWAYS
    lanes.${lane} = select(0.0, image_at(select(0, start${step} + channel, is_real${step})), is_real${step});
    #else
    if (is_real${step}) { lanes.${lane} = image_at(start${step} + channel); }
    #end
    #end
    #end
    return lanes;
}
