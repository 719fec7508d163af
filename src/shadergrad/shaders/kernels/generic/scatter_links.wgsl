// For each list of indices: the last pick of every position, then for every pick the one before it with the
// same position. -1 ends a chain.
fn value(i: i32) -> i32 {
    let first = quotient(i, u.length + u.picks) * u.picks;
    var wanted = modulo(i, u.length + u.picks);
    var pick = u.picks - 1;
    if (wanted >= u.length) {
        pick = wanted - u.length - 1;
        wanted = position_${INDEX}(indices_at(first + pick + 1), u.length);
    }
    for (; pick >= 0; pick--) {
        if (position_${INDEX}(indices_at(first + pick), u.length) == wanted) { break; }
    }
    return pick;
}
