// What jacobi.wgsl leaves. Its vectors' lengths drift by some roundings, which are divided out here.
#include workspace.wgsl

// Of a column's halves: the upper one's squared length, their product, and the lower one's squared length.
fn products(column: i32) -> vec3f {
    let n = u.columns - 1;
    var sums = vec3f(0.0);
    for (var row = 0; row < n; row++) {
        let x = vec2f(at(row, column), at(row + n, column));
        sums += x.xxy * x.xyy;
    }
    return sums;
}

#if PART == "doubts"
// A matrix has failed if it didn't converge, or holds NaN or infinity.
fn value(i: i32) -> i32 {
    select_matrix(i);
    var is_done: bool = at(0, u.columns - 1) != 0.0;
    for (var column = 0; column < u.columns - 1; column++) { is_done = is_done && is_finite(values_at(i * (u.columns - 1) + column)); }
    return select(2, 0, is_done);
}
#elif PART == "values"
fn value(i: i32) -> f32 {
    select_matrix(quotient(i, u.columns - 1));
    let sums: vec3f = products(modulo(i, u.columns - 1));
    return ${"divide_f(sums.y, sums.z)" if SYMMETRIC else "sqrt_f(divide_f(sums.x, sums.z))"};
}
#else
fn value(i: i32) -> f32 {
    let n = u.columns - 1;
    select_matrix(quotient(i, n * n));
    let column = position_i(order_at(quotient(i, n)), n);
    return divide_f(at(n + modulo(i, n), column), sqrt_f(products(column).z));
}
#end
