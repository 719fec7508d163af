#include combine_run.wgsl

fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let first = quotient(row, u.blocks) * u.length + modulo(row, u.blocks) * u.span;
    return combine_run(first, first + u.span, modulo(i, u.inner));
}
