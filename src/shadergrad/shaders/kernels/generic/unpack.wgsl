#include packed_weights.wgsl

fn value(i: i32) -> f32 {
    let row = position_${INDEX}(indices_at(quotient(i, u.columns)), u.rows);
    let k = modulo(i, u.columns);
    return lane_f(w_terms(row, k & -4, k), k);
}
