// A workgroup adds up the parts of one row. Each is its sums, and then its maximum and its weights' total.
#include batches.wgsl
const QUADS = ${QUADS};
const SOURCES = ${SOURCES};
var<workgroup> meeting: array<vec4f, SOURCES * (QUADS + 1)>;

fn work(row: i32, thread: i32) {
    let quad = modulo(thread, QUADS);
    let own = quotient(thread, QUADS);
    if (own < SOURCES) {
        var peak: f32 = -3.4028234e38;
        var total: f32 = 0.0;
        var sum: vec4f = vec4f(0.0);
        for (var first = own; first < u.splits; first += 4 * SOURCES) {
            #for j in range(4)
            let at${j} = (row * u.splits + min(first + ${j} * SOURCES, u.splits - 1)) * (QUADS + 1);
            let sum${j}: vec4f = parts_quad(at${j} + quad);
            let notes${j}: vec4f = parts_quad(at${j} + QUADS);
            #end
            let larger: f32 = max(peak, max(max(notes0.x, notes1.x), max(notes2.x, notes3.x)));
            total *= exp(peak - larger);
            sum *= exp(peak - larger);
            peak = larger;
            #for j in range(4)
            let factor${j}: f32 = select(0.0, exp(notes${j}.x - peak), first + ${j} * SOURCES < u.splits);
            total += factor${j} * notes${j}.y;
            sum += factor${j} * sum${j};
            #end
        }
        meeting[own * (QUADS + 1) + quad] = sum;
        if (quad == 0) { meeting[own * (QUADS + 1) + QUADS] = vec4f(peak, total, 0.0, 0.0); }
    }
    workgroupBarrier();
    if (own == 0) {
        let first_line = 0;
        #include merge_sources.wgsl
        let at = ((result_first(quotient(row, u.queries)) + modulo(row, u.queries) * u.result_row) >> 2u) + quad;
        store_quad(at, finish_quad(at, sum * reciprocal_total(total)));
    }
}
