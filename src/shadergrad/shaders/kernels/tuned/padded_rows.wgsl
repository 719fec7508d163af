// The output from `padded_quad(row, q)`, quad q of a row of `u.columns` elements that is padded to whole quads.
fn quad(q: i32) -> ${T4} {
    if ((u.columns & 3) == 0) { return padded_quad(quotient(4 * q, u.columns), modulo(4 * q, u.columns) >> 2u); }
    var lanes: ${T4} = ${T4}(${T}(0));
    for (var lane = 0; lane < 4; lane++) {
        let i = min(4 * q + lane, u.elements - 1);
        let column = modulo(i, u.columns);
        lanes[lane] = ${lane_of(RESULT, "padded_quad(quotient(i, u.columns), column >> 2u)", "column & 3")};
    }
    return lanes;
}
