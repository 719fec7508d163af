// A pass of Stockham's transform: it joins `radix` transforms of `done` points each into one of `span`.
#include ends.wgsl

fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let n = modulo(row, u.kept);
    let frequency = modulo(n, u.span);
    let first = quotient(n, u.span) * u.done + modulo(n, u.done);
    let outer = quotient(row, u.kept);
    let column = modulo(i, u.inner);
    var total: vec2f = point(x_at(index_of(outer, first, column)), first);
    var steps = 0;
    for (var term = 1; term < u.radix; term++) {
        steps += frequency - select(0, u.span, steps + frequency >= u.span);
        let at = first + term * u.gap;
        let root: vec2f = root_of_unity(steps, u.span, bitcast<f32>(u.scalar_angle_0));
        total += multiply_c(point(x_at(index_of(outer, at, column)), at), root);
    }
    return result(total, n);
}
