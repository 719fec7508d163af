// A workspace: the columns of a, then `u.extra` columns of b or else of the identity, then zeros.
fn value(i: i32) -> f32 {
    let row = modulo(i, u.rows);
    let column = modulo(quotient(i, u.rows), u.columns);
    let line = quotient(i, u.rows * u.columns) * u.rows + row;
    if (column < u.width) { return a_at(line * u.width + column); }
    if (column >= u.width + u.extra) { return 0.0; }
    return ${"b_at(line * u.extra + column - u.width)" if HAS_B else "f32(row == column - u.width)"};
}
