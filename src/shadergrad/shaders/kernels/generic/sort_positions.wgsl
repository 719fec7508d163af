// From rows of sorted items to their positions as (outer, kept, inner).
fn value(i: i32) -> i32 {
    let row = quotient(i, u.inner);
    let sequence = quotient(row, u.kept) * u.inner + modulo(i, u.inner);
    return i32(items_at(sequence * u.kept + modulo(row, u.kept)).y);
}
