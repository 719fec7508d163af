// LU of a panel with partial pivoting, by one workgroup. A column is brought up to date only in its own turn, as Crout
// does, so most traffic is reads. The pivots' rows go to the workspace's last column.
#include workspace.wgsl
var<workgroup> upper: array<f32, ${32 * 33}>;  // U, by columns
var<workgroup> pivot_row: array<f32, 32>;
var<workgroup> largest: array<atomic<u32>, 32>;  // as bits, so NaN wins
var<workgroup> winners: array<atomic<i32>, 32>;  // twice the first row that has it, plus its sign
var<workgroup> on_diagonal: f32;

fn work(group: i32, thread: i32) {
    select_matrix(group);
    let start = u.scalar_start;
    if (thread < 32) {
        atomicStore(&largest[thread], 0u);
        atomicStore(&winners[thread], 2 * u.rows);
    }
    workgroupBarrier();

    for (var j = 0; j < u.scalar_depth; j++) {
        let diagonal = start + j;
        var best = 0.0;
        var best_row = -1;
        for (var row = diagonal + thread; row < u.rows; row += ${THREADS}) {
            let entry: f32 = at(row, diagonal);
            var sum = 0.0;
            for (var first = 0; first < j; first += 8) {
                #for k in range(8)
                var factor${k} = 0.0;
                if (first + ${k} < j) { factor${k} = at(row, start + first + ${k}); }
                #end
                #for k in range(8)
                sum += factor${k} * select(0.0, upper[33 * j + first + ${k}], first + ${k} < j);
                #end
            }
            let x: f32 = entry - sum;
            put(row, diagonal, x);
            if (row == diagonal) { on_diagonal = x; }
            if (best_row < 0 || size_bits(x) > size_bits(best)) {
                best = x;
                best_row = row;
            }
        }
        if (best_row >= 0) { atomicMax(&largest[j], size_bits(best)); }
        workgroupBarrier();
        let size: u32 = atomicLoad(&largest[j]);
        if (best_row >= 0 && size_bits(best) == size) { atomicMin(&winners[j], 2 * best_row + i32(has_sign_bit(best))); }
        workgroupBarrier();
        let winner = atomicLoad(&winners[j]);
        let chosen = winner >> 1u;
        let pivot: f32 = negated_if(bitcast<f32>(size), (winner & 1) == 1);

        let swaps: bool = thread < u.scalar_depth && thread != j;
        var rising = 0.0;
        var sinking = 0.0;
        if (swaps) {
            rising = at(chosen, start + thread);
            sinking = at(diagonal, start + thread);
        }
        for (var row = diagonal + thread; row < u.rows; row += ${THREADS}) {
            let x: f32 = select(at(row, diagonal), on_diagonal, row == chosen);
            put(row, diagonal, select(select(over_pivot(x, pivot), 0.0, is_no_pivot(pivot)), pivot, row == diagonal));
        }
        if (swaps) {
            put(chosen, start + thread, sinking);
            pivot_row[thread] = rising;
        }
        if (thread == j) { put(diagonal, u.columns - 1, f32(chosen)); }
        workgroupBarrier();

        if (swaps) {
            var sum = 0.0;
            for (var k = 0; k < select(0, j, thread > j); k++) { sum += pivot_row[k] * upper[33 * thread + k]; }
            upper[33 * thread + j] = rising - sum;
            put(diagonal, start + thread, rising - sum);
        }
        storageBarrier();
        workgroupBarrier();
    }
}
