fn combined(a: ${T}, b: ${T}) -> ${T} { return ${scalar_call(COMBINE, RESULT, "a", "b")}; }

// Combines rows of x in one column, from `first` up to but without `end`. There is at least one.
fn combine_run(first: i32, end: i32, column: i32) -> ${T} {
    var total: ${T} = x_at(first * u.inner + column);
    for (var row = first + 1; row < end; row++) {
        total = combined(total, x_at(row * u.inner + column));
    }
    return total;
}
