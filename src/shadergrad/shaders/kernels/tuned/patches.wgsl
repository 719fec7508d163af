// Four neighbouring terms of an NHWC image patch, whose terms run over channels, then columns, then rows of taps.
// The including file defines the patch: `patch_channels`, `patch_width` in taps, and `tap_index`, which gives the
// index of a tap's first channel, or -1 in the padding.
fn patch_index(origin: vec4i, term: i32) -> i32 {
    let tap = quotient(term, patch_channels());
    let tap_y = quotient(tap, patch_width());
    let start = tap_index(origin, tap - tap_y * patch_width(), tap_y);
    return select(start + term - tap * patch_channels(), -1, start < 0);
}

fn patch_quad(origin: vec4i, term: i32, stop: i32) -> ${FETCHED} {
    var lanes: ${FETCHED} = no_terms();
    #if WHOLE_QUADS
    let index = patch_index(origin, term);
    if (term < stop && index >= 0) { lanes = image_${FETCH}(index >> 2u); }
    #else
    #for step, lane in enumerate("xyzw")
    let index${step} = patch_index(origin, term + ${step});
    #if LOADS_ALWAYS
    let is_real${step}: bool = term + ${step} < stop && index${step} >= 0;
    lanes.${lane} = select(0.0, image_at(select(0, index${step}, is_real${step})), is_real${step});
    #else
    if (term + ${step} < stop && index${step} >= 0) { lanes.${lane} = image_at(index${step}); }
    #end
    #end
    #end
    return lanes;
}
