fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let picked = position_${INDEX}(indices_at(modulo(row, u.picks)), u.length);
    return x_at((quotient(row, u.picks) * u.length + picked) * u.inner + modulo(i, u.inner));
}
