#include combine_run.wgsl

fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let column = modulo(i, u.inner);
    let along = modulo(row, u.length);
    var total: ${T} = combine_run(row - modulo(along, u.span), row + 1, column);
    #if CARRIES
    if (along >= u.span) {
        let previous = quotient(row, u.length) * u.blocks + quotient(along, u.span) - 1;
        total = combined(carries_at(previous * u.inner + column), total);
    }
    #end
    return total;
}
