// For each list of indices and each position up to the length: how many picks lie before that position.
fn value(i: i32) -> i32 {
    let first = quotient(i, u.length + 1) * u.picks;
    let wanted = modulo(i, u.length + 1);
    var low = 0;
    var high = u.picks;
    while (low < high) {
        let middle = low + ((high - low) >> 1u);
        let is_before: bool = positions_at(first + order_at(first + middle)) < wanted;
        low = select(low, middle + 1, is_before);
        high = select(middle, high, is_before);
    }
    return low;
}
