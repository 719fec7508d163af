// Each pivot as a share of the numbers that it was computed from.
#include workspace.wgsl
#include share_of_pivot.wgsl

fn value(i: i32) -> f32 {
    select_matrix(quotient(i, u.rows));
    let j = modulo(i, u.rows);
    return ${"over_pivot(at(j, u.rows) * at(j, u.rows), a_at(i * u.rows + j))" if OF == "cholesky" else "share_of(j)"};
}
