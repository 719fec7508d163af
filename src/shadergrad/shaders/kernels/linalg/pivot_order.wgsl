// Where the row that ends up here came from: the swaps, undone from the last.
fn value(i: i32) -> i32 {
    let first = quotient(i, u.rows) * u.swaps;
    var source = modulo(i, u.rows);
    for (var k = u.swaps - 1; k >= 0; k--) {
        let other = position_i(pivots_at(first + k), u.rows);
        source = select(select(source, k, source == other), other, source == k);
    }
    return source;
}
