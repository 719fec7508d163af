// A panel of the factor, with a row in each thread's registers. Every workgroup's first 32 threads factorise the block
// on the diagonal again, so that block must stay as it is. The factor goes transposed above the diagonal, with its own
// diagonal in the workspace's last column. Below the block it is also left in place, for `subtract_product`.
#include workspace.wgsl
var<workgroup> columns: array<f32, ${32 * 32}>;  // each from its diagonal down, before it is divided

fn work(group: i32, thread: i32) {
    select_matrix(quotient(group, u.scalar_groups));
    let part = modulo(group, u.scalar_groups);
    let start = u.scalar_start;
    let row = start + thread + select(part * ${THREADS - 32}, 0, thread < 32);
    let is_real: bool = row < u.rows;
    #for k in range(32)
    var x${k} = 0.0;
    if (is_real && ${k} <= thread) { x${k} = at(row, start + ${k}); }
    #end

    for (var j = 0; j < u.scalar_depth; j++) {
        if (thread < 32) { columns[32 * j + ((thread - j) & 31)] = x0; }
        workgroupBarrier();
        let root: f32 = sqrt_f(columns[32 * j]);
        let factor: f32 = divide_f(x0, root);
        let share: f32 = as_rounded(factor) / root;
        // The registers move up by one, so that the next column is in the first.
        #for k in range(1, 32)
        x${k - 1} = x${k} - share * columns[32 * j + ${k}];
        #end
        if (is_real && (thread >= 32 || part == 0)) {
            if (thread == j) { put(row, u.rows, root); }
            if (thread > j) { put(start + j, row, factor); }
            if (thread >= 32) { put(row, start + j, factor); }
        }
    }
}
