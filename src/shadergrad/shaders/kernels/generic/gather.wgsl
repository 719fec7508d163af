fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let column = modulo(i, u.inner);
    let outer = quotient(row, u.picks);
    let pick = outer * u.list_stride + modulo(row, u.picks) * u.columns + min(column, u.columns - 1);
    return x_at((outer * u.length + position_${INDEX}(indices_at(pick), u.length)) * u.inner + column);
}
