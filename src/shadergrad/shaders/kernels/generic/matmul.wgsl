fn combine_terms(i: i32, first: i32, stop: i32) -> ${T} {
    let line = quotient(i, u.columns);
    let batch = quotient(line, u.rows);
    let a_row = batch * u.a_stride + modulo(line, u.rows) * u.terms;
    let b_column = batch * u.b_stride + modulo(i, u.columns);
    var total: ${T} = ${T}(0);
    for (var k = first; k < stop; k++) {
        let x: ${T} = a_at(a_row + k);
        let y: ${T} = b_at(b_column + k * u.columns);
        #include multiply_add.wgsl
    }
    return total;
}

#include parts.wgsl
