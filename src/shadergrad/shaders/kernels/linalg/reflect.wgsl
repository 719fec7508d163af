// Applies a panel's reflectors to four columns, in their order or from the last: the columns' products with all of
// them, then how much of each to take, which depends on those before it, and then one subtraction.
#include workspace.wgsl
const LANES = ${THREADS // 32};
var<workgroup> partial: array<vec4f, ${THREADS}>;
var<workgroup> overlaps: array<f32, ${32 * 33}>;
var<workgroup> shares: array<vec4f, 32>;

fn reflector(row: i32, k: i32) -> f32 {
    let diagonal = u.scalar_start + k;
    return select(f32(row == diagonal), at(row, diagonal), row > diagonal);
}

fn quad_of(row: i32, first: i32) -> vec4f {
    return vec4f(${", ".join("at(row, min(first + %d, u.scalar_stop_column - 1))" % n for n in range(4))});
}

fn work(group: i32, thread: i32) {
    select_matrix(quotient(group, u.scalar_groups));
    let first = u.scalar_first_column + 4 * modulo(group, u.scalar_groups);
    let team = quotient(thread, LANES);
    let depth = u.scalar_depth;

    for (var i = thread; i < 32 * depth; i += ${THREADS}) {
        overlaps[i + (i >> 5u)] = at(u.scalar_start + min(i & 31, depth - 1), u.scalar_side + (i >> 5u));
    }
    var sums = vec4f(0.0);
    for (var row = u.scalar_start + modulo(thread, LANES); row < select(0, u.rows, team < depth); row += 4 * LANES) {
        #for n in range(4)
        let row${n} = min(row + ${n} * LANES, u.rows - 1);
        let term${n}: vec4f = select(0.0, reflector(row${n}, team), row + ${n} * LANES < u.rows) * quad_of(row${n}, first);
        #end
        sums += (term0 + term1) + (term2 + term3);
    }
    partial[thread] = sums;
    workgroupBarrier();

    var rest = vec4f(0.0);
    for (var lane = 0; lane < select(0, LANES, thread < depth); lane++) { rest += partial[thread * LANES + lane]; }
    for (var turn = 0; turn < depth; turn++) {
        let k = select(turn, depth - 1 - turn, u.scalar_from_last != 0);
        if (thread == k) { shares[k] = overlaps[34 * k] * rest; }
        workgroupBarrier();
        if (thread < depth) { rest -= overlaps[33 * min(k, thread) + max(k, thread)] * shares[k]; }
    }

    for (var row = u.scalar_start + thread; row < u.rows; row += ${THREADS}) {
        let old: vec4f = quad_of(row, first);
        var taken = vec4f(0.0);
        for (var k = 0; k < depth; k += 8) {
            #for n in range(8)
            let k${n} = min(k + ${n}, depth - 1);
            taken += select(0.0, reflector(row, k${n}), k + ${n} < depth) * shares[k${n}];
            #end
        }
        #for n, lane in enumerate("xyzw")
        if (first + ${n} < u.scalar_stop_column) { put(row, first + ${n}, old.${lane} - taken.${lane}); }
        #end
    }
}
