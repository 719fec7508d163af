// A workgroup computes a TILE x TILE patch of one output channel. It first copies the input under the patch, with
// its halo, and the filter to shared memory. Then each thread takes THREAD_ROWS outputs of one column, so that a
// value read from shared memory serves every row whose window covers it.
const TILE = ${TILE[0]};
const THREAD_ROWS = ${THREAD_ROWS};
const TAPS_Y = ${TAPS[0]};
const TAPS_X = ${TAPS[1]};
const HALO_Y = ${HALO[0]};
const HALO_X = ${HALO[1]};

var<workgroup> pixels: array<${T}, HALO_Y * HALO_X>;
var<workgroup> weights: array<${T}, TAPS_Y * TAPS_X>;

fn work(group: i32, thread: i32) {
    let tile_row = quotient(group, u.tiles_x);
    let plane = quotient(tile_row, u.tiles_y);
    let left = modulo(group, u.tiles_x) * TILE;
    let top = modulo(tile_row, u.tiles_y) * TILE;

    let source = quotient(plane, u.group_filters) * u.in_y * u.in_x;
    let first_weight = modulo(plane, u.filters) * TAPS_Y * TAPS_X;
    let own_weight: ${T} = w_at(first_weight + min(thread, TAPS_Y * TAPS_X - 1));
    // Several loads are issued before the first is stored, so that they wait for memory together.
    for (var first = 0; first < HALO_Y * HALO_X; first += ${LOADS_TOGETHER * THREADS}) {
        #for turn in range(LOADS_TOGETHER)
        let n${turn} = first + ${turn * THREADS} + thread;
        let y${turn} = top * ${STRIDE[0]} - u.pad_y + quotient(n${turn}, HALO_X);
        let x${turn} = left * ${STRIDE[1]} - u.pad_x + modulo(n${turn}, HALO_X);
        var loaded${turn}: ${T} = ${T}(0);
        if (n${turn} < HALO_Y * HALO_X && within(y${turn}, u.in_y) && within(x${turn}, u.in_x)) {
            loaded${turn} = x_at(source + y${turn} * u.in_x + x${turn});
        }
        #end
        #for turn in range(LOADS_TOGETHER)
        if (n${turn} < HALO_Y * HALO_X) { pixels[n${turn}] = loaded${turn}; }
        #end
    }
    if (thread < TAPS_Y * TAPS_X) { weights[thread] = own_weight; }
    for (var n = thread + ${THREADS}; n < TAPS_Y * TAPS_X; n += ${THREADS}) { weights[n] = w_at(first_weight + n); }
    workgroupBarrier();

    let column = modulo(thread, TILE);
    let row = quotient(thread, TILE) * THREAD_ROWS;
    #for r in range(THREAD_ROWS)
    var sum${r}: ${T} = ${T}(0);
    #end
    for (var tap_x = 0; tap_x < TAPS_X; tap_x++) {
        for (var tap_y = 0; tap_y < TAPS_Y; tap_y += ${ROWS_TOGETHER}) {
            let corner = (row * ${STRIDE[0]} + tap_y * ${DILATION[0]}) * HALO_X + column * ${STRIDE[1]} + tap_x * ${DILATION[1]};
            #for y in sorted(set(r * STRIDE[0] + t * DILATION[0] for r in range(THREAD_ROWS) for t in range(ROWS_TOGETHER)))
            let pixel${y}: ${T} = pixels[corner + ${y} * HALO_X];
            #end
            #for t in range(ROWS_TOGETHER)
            let weight${t}: ${T} = weights[(tap_y + ${t}) * TAPS_X + tap_x];
            #for r in range(THREAD_ROWS)
            sum${r} += pixel${r * STRIDE[0] + t * DILATION[0]} * weight${t};
            #end
            #end
        }
    }

    if (left + column < u.out_x) {
        let first = (plane * u.out_y + top + row) * u.out_x + left + column;
        #for r in range(THREAD_ROWS)
        if (top + row + ${r} < u.out_y) { store(first + ${r} * u.out_x, finish(first + ${r} * u.out_x, sum${r})); }
        #end
    }
}
