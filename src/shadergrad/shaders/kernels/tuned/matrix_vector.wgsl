// A workgroup multiplies ROWS rows by a few columns. A team of threads deals out each row's quads, so that neighbours
// read neighbouring memory, and meets in shared memory.
const TEAM = ${TEAM};
const ROWS = ${THREADS // TEAM};
const COLUMNS = ${COLUMNS};

var<workgroup> totals: array<${T}, ${THREADS * COLUMNS}>;

// The workgroup's nth result, in row-major order.
fn total_at(n: i32) -> ${T} { return totals[modulo(n, COLUMNS) * ${THREADS} + quotient(n, COLUMNS) * TEAM]; }

fn work(group: i32, thread: i32) {
    let member = modulo(thread, TEAM);
    let a_start = min(group * ROWS + quotient(thread, TEAM), u.rows - 1) * u.depth_quads;

    #for c in range(COLUMNS)
    var sum${c}: ${T4} = ${T4}(${T}(0));
    #end
    for (var q = member; q < u.depth_quads; q += TEAM) {
        let terms: ${T4} = a_quad(a_start + q);
        // Four rows of b are COLUMNS quads.
        #for n in range(COLUMNS)
        let b${n}: ${T4} = b_quad(q * COLUMNS + ${n});
        #end
        #for c in range(COLUMNS)
        sum${c} += terms * ${T4}(${", ".join("b%d.%s" % (at // 4, "xyzw"[at % 4]) for at in range(c, 4 * COLUMNS, COLUMNS))});
        #end
    }

    #for c in range(COLUMNS)
    totals[${c * THREADS} + thread] = (sum${c}.x + sum${c}.y) + (sum${c}.z + sum${c}.w);
    #end
    for (var apart = TEAM >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            #for c in range(COLUMNS)
            totals[${c * THREADS} + thread] += totals[${c * THREADS} + thread + apart];
            #end
        }
    }
    workgroupBarrier();
    let at = group * ${THREADS // TEAM * COLUMNS // 4} + thread;
    if (4 * thread < ROWS * COLUMNS && 4 * at < u.rows * COLUMNS) {
        let first = 4 * thread;
        let lanes: ${T4} = ${T4}(total_at(first), total_at(first + 1), total_at(first + 2), total_at(first + 3));
        store_quad(at, finish_quad(at, lanes));
    }
}
