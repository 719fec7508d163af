// A, or else its transpose, is a row-major matrix.
var<private> a_start: i32;

#if A_TRANSPOSED
fn a_rows_load(row: i32, k: i32) -> ${FETCHED} { return a_${FETCH}((a_start + k * u.a_row_stride + row) >> 2u); }
#else
fn a_line(row: i32) -> vec4i { return vec4i(a_start + row * u.a_row_stride); }

fn a_load(line: vec4i, k: i32, stop: i32) -> ${FETCHED} {
    var lanes: ${FETCHED} = no_terms();
    #if WHOLE_ROWS and ZEROED_LATER
    lanes = a_${FETCH}((line.x + min(k, stop - 4)) >> 2u);
    #elif WHOLE_ROWS
    if (k < stop) { lanes = a_${FETCH}((line.x + k) >> 2u); }
    #else
    #for step, lane in enumerate("xyzw")
    #if LOADS_ALWAYS
    lanes.${lane} = select(0.0, a_at(select(0, line.x + k + ${step}, k + ${step} < stop)), k + ${step} < stop);
    #else
    if (k + ${step} < stop) { lanes.${lane} = a_at(line.x + k + ${step}); }
    #end
    #end
    #end
    return lanes;
}
#end
