// Householder's QR of a panel, by one workgroup with a team for each column. It leaves R and the reflectors as LAPACK
// does. The columns from `u.scalar_side` on get the reflectors' products with each other, and on the diagonal their factors.
#include workspace.wgsl
const LANES = ${THREADS // 32};
var<workgroup> partial: array<f32, ${THREADS + 32}>;
var<workgroup> products: array<f32, 32>;
var<workgroup> heads: array<f32, 32>;

fn work(group: i32, thread: i32) {
    select_matrix(group);
    let team = quotient(thread, LANES);
    let lane = modulo(thread, LANES);
    let column = u.scalar_start + team;
    let is_real: bool = team < u.scalar_depth;
    let stop = select(0, u.rows, is_real);

    for (var j = 0; j < u.scalar_depth; j++) {
        let diagonal = u.scalar_start + j;
        if (is_real && lane == 0) { heads[team] = at(diagonal, column); }
        var sum = 0.0;
        for (var row = diagonal + 1 + lane; row < stop; row += 8 * LANES) {
            #for n in range(8)
            var pair${n} = vec2f(0.0);
            if (row + ${n} * LANES < stop) { pair${n} = vec2f(at(row + ${n} * LANES, diagonal), at(row + ${n} * LANES, column)); }
            #end
            sum += as_rounded(${" + ".join("pair%d.x * pair%d.y" % (n, n) for n in range(8))});
        }
        partial[thread + team] = sum;
        workgroupBarrier();
        if (thread < 32) {
            products[thread] = ${" + ".join("partial[thread * (LANES + 1) + %d]" % n for n in range(THREADS // 32))};
        }
        workgroupBarrier();

        // Columns are scaled to about 1. A tail below 2^-50 counts as none, since its squares may have vanished.
        let head: f32 = heads[j];
        let reflects: bool = size_bits(products[j]) > 0x0d800000u;
        let result: f32 = select(head, negated_if(sqrt_f(head * head + products[j]), !has_sign_bit(head)), reflects);
        let factor: f32 = select(0.0, divide_f(result - head, result), reflects);
        let scale: f32 = select(0.0, divide_f(1.0, head - result), reflects);
        let overlap: f32 = heads[team] + scale * products[team];
        let share: f32 = as_rounded(factor * overlap) * scale;
        for (var row = diagonal + 1 + lane; row < select(0, stop, team > j && reflects); row += 8 * LANES) {
            #for n in range(8)
            var x${n} = 0.0;
            if (row + ${n} * LANES < stop) { x${n} = at(row + ${n} * LANES, column) - share * at(row + ${n} * LANES, diagonal); }
            #end
            #for n in range(8)
            if (row + ${n} * LANES < stop) { put(row + ${n} * LANES, column, x${n}); }
            #end
        }
        if (is_real && lane == 0) {
            if (team > j && reflects) { put(diagonal, column, heads[team] - factor * overlap); }
            if (team == j) { put(diagonal, column, result); }
            if (team <= j) { put(diagonal, u.scalar_side + team, select(overlap, factor, team == j)); }
        }
        storageBarrier();
        for (var row = diagonal + 1 + thread; row < u.rows; row += ${THREADS}) { put(row, diagonal, at(row, diagonal) * scale); }
        storageBarrier();
        workgroupBarrier();
    }
}
