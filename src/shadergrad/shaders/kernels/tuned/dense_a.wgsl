// A is a row-major matrix.
var<private> a_start: i32;

fn a_line(row: i32) -> vec4i { return vec4i(a_start + row * u.a_row_stride); }

fn a_load(line: vec4i, k: i32, stop: i32) -> ${T4} {
    var lanes: ${T4} = ${T4}(${T}(0));
    if (${"true" if KNOWN_ALIGNED else "u.a_aligned != 0"}) {
        if (k < stop) { lanes = a_quad((line.x + k) >> 2u); }
    } else {
        #for step, lane in enumerate("xyzw")
        if (k + ${step} < stop) { lanes.${lane} = a_at(line.x + k + ${step}); }
        #end
    }
    return lanes;
}
