// Each pass keeps the index of the best of some candidates: all positions at first, then the earlier winners.
fn beats(x: ${scalar_type(X)}, y: ${scalar_type(X)}) -> bool {
    #if kind_of(X) == "f"
    if (is_nan(x)) { return !is_nan(y); }
    #end
    return ${scalar_call("less", X, *("yx" if LARGEST else "xy"))};
}

fn value(i: i32) -> i32 {
    let row = quotient(i, u.inner);
    let outer = quotient(row, u.parts);
    let column = modulo(i, u.inner);
    var best = -1;
    var best_value: ${scalar_type(X)} = x_at(0);
    for (var k = modulo(row, u.parts); k < u.candidates; k += u.parts) {
        let index = ${"k" if FIRST_PASS else "winners_at((outer * u.candidates + k) * u.inner + column)"};
        let contender: ${scalar_type(X)} = x_at((outer * u.length + index) * u.inner + column);
        if (best < 0 || beats(contender, best_value) || (index < best && !beats(best_value, contender))) {
            best = index;
            best_value = contender;
        }
    }
    return best;
}
