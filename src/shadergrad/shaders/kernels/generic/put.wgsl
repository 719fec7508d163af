#include put_lookup.wgsl

fn destination(n: i32) -> i32 {
    let row = quotient(n, u.inner);
    let pick = modulo(row, u.picks);
    let position = position_of(pick);
    if (position == u.length || last_pick(position) != pick) { return -1; }
    return (quotient(row, u.picks) * u.length + position) * u.inner + modulo(n, u.inner);
}

#if JOB != "save"
fn source_of(i: i32) -> i32 {
    let row = quotient(i, u.inner);
    let pick = last_pick(modulo(row, u.length));
    return select(-1, (quotient(row, u.length) * u.picks + pick) * u.inner + modulo(i, u.inner), pick >= 0);
}

fn updated(i: i32, n: i32) -> ${T} {
    var total: ${T} = values_at(n);
    #if COMBINE == "replace"
    return total;
    #else
    let last = modulo(quotient(n, u.inner), u.picks);
    let position = position_of(last);
    for (var pick = last - 1; pick >= 0; pick--) {
        if (position_of(pick) == position) {
            let term: ${T} = values_at(n - (last - pick) * u.inner);
            total = ${scalar_call(COMBINE, RESULT, "total", "term")};
        }
    }
    let original: ${T} = x_at(i);
    return ${scalar_call(COMBINE, RESULT, "original", "total")};
    #end
}
#end

#include overwrite.wgsl
