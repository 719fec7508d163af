// (outer, length, inner) to (outer, parts, inner). The parts interleave, so that neighbours read neighbours.
fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let base = quotient(row, u.parts) * u.length * u.inner + modulo(i, u.inner);
    let part = modulo(row, u.parts);
    var total: ${T} = x_at(base + part * u.inner);
    for (var k = part + u.parts; k < u.length; k += u.parts) {
        let term: ${T} = x_at(base + k * u.inner);
        total = ${scalar_call(COMBINE, RESULT, "total", "term")};
    }
    return total;
}
