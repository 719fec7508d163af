fn source_index(i: i32) -> i32 {
    let row = quotient(i, u.inner);
    let picked = position_${INDEX}(indices_at(modulo(row, u.picks)), u.length);
    return (quotient(row, u.picks) * u.length + picked) * u.inner + modulo(i, u.inner);
}

#include gathered.wgsl
