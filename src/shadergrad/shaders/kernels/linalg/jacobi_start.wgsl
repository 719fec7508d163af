// The workspace of jacobi.wgsl: the matrix above the identity. Of a symmetric one only the lower triangle is read.
fn value(i: i32) -> f32 {
    let row = modulo(i, 2 * u.n);
    let column = modulo(quotient(i, 2 * u.n), u.n + 1);
    if (row >= u.n || column == u.n) { return f32(row == column + u.n); }
    let place = ${"max(row, column) * u.n + min(row, column)" if SYMMETRIC else "row * u.n + column"};
    return a_at(quotient(i, 2 * u.n * (u.n + 1)) * u.n * u.n + place);
}
