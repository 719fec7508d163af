// A workgroup multiplies one row by WIDTH quads of columns. Its threads deal the depth out among them, each with several
// loads in flight, and meet in shared memory. So a product that memory bounds needs no second launch.
const WIDTH = ${WIDTH};
const TEAM = ${THREADS // WIDTH};

var<workgroup> totals: array<${T4}, ${THREADS}>;

fn work(group: i32, thread: i32) {
    let batch = quotient(group, u.tiles_x);
    let column = modulo(group, u.tiles_x) * WIDTH + modulo(thread, WIDTH);
    let member = quotient(thread, WIDTH);
    let a_start = batch * u.a_batch_stride;
    let b_start = batch * u.b_batch_quads + min(column, u.row_quads - 1);

    var total: ${T4} = ${T4}(${T}(0));
    var k = member;
    for (; k + ${LOADS - 1} * TEAM < u.depth; k += ${LOADS} * TEAM) {
        #for n in range(LOADS)
        let b${n}: ${T4} = b_quad(b_start + (k + ${n} * TEAM) * u.row_quads);
        let a${n}: ${T} = a_at(a_start + k + ${n} * TEAM);
        #end
        total += ${" + ".join("a%d * b%d" % (n, n) for n in range(LOADS))};
    }
    for (; k < u.depth; k += TEAM) { total += a_at(a_start + k) * b_quad(b_start + k * u.row_quads); }

    totals[thread] = total;
    for (var apart = TEAM >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            total += totals[thread + apart * WIDTH];
            totals[thread] = total;
        }
    }
    if (member == 0 && column < u.row_quads) {
        let at = batch * u.row_quads + column;
        store_quad(at, finish_quad(at, total));
    }
}
