fn combine_terms(i: i32, first: i32, stop: i32) -> f32 {
    let row = quotient(i, u.inner);
    let table = modulo(row, u.picks) * u.terms;
    let base = quotient(row, u.picks) * u.length * u.inner + modulo(i, u.inner);
    var total: f32 = 0.0;
    for (var k = first; k < stop; k++) {
        total += weights_at(table + k) * x_at(base + position_i(indices_at(table + k), u.length) * u.inner);
    }
    return total;
}

#include parts.wgsl
