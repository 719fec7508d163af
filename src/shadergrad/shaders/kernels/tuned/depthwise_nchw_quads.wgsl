// depthwise_nchw_shared for images whose rows are whole quads, which are then loaded and stored as such. The halo is
// widened to whole quads too. A thread takes one quad in each of THREAD_ROWS rows. For each tap along a row, COLUMNS
// has the four columns of the halo that the first quad sees.
const TAPS_Y = ${TAPS[0]};
const TAPS_X = ${TAPS[1]};
const HALO_Y = ${HALO[0]};
const HALO_QUADS = ${HALO[1] // 4};

var<workgroup> pixels: array<${"vec2u" if HALF else T4}, HALO_Y * HALO_QUADS>;  // halves stay packed, so more groups fit a core
var<workgroup> weights: array<${T}, TAPS_Y * TAPS_X>;

fn work(group: i32, thread: i32) {
    let tile_row = quotient(group, u.tiles_x);
    let plane = quotient(tile_row, u.tiles_y);
    let left = (group - tile_row * u.tiles_x) * ${TILE[1] // 4};
    let top = (tile_row - plane * u.tiles_y) * ${TILE[0]};
    let in_quads = u.in_x >> 2u;
    let out_quads = u.out_x >> 2u;

    let source = quotient(plane, u.group_filters) * u.in_y * in_quads;
    let first_weight = modulo(plane, u.filters) * TAPS_Y * TAPS_X;
    let own_weight: ${T} = w_at(first_weight + min(thread, TAPS_Y * TAPS_X - 1));
    for (var first = 0; first < HALO_Y * HALO_QUADS; first += ${LOADS_TOGETHER * THREADS}) {
        #for turn in range(LOADS_TOGETHER)
        let n${turn} = first + ${turn * THREADS} + thread;
        let y${turn} = top * ${STRIDE[0]} - u.pad_y + quotient(n${turn}, HALO_QUADS);
        let x${turn} = left * ${STRIDE[1]} - ((u.pad_x + 3) >> 2u) + modulo(n${turn}, HALO_QUADS);
        var loaded${turn} = ${"vec2u" if HALF else T4}();
        if (n${turn} < HALO_Y * HALO_QUADS && within(y${turn}, u.in_y) && within(x${turn}, in_quads)) {
            loaded${turn} = x_${"element" if HALF else "quad"}(source + y${turn} * in_quads + x${turn});
        }
        #end
        #for turn in range(LOADS_TOGETHER)
        if (n${turn} < HALO_Y * HALO_QUADS) { pixels[n${turn}] = loaded${turn}; }
        #end
    }
    if (thread < TAPS_Y * TAPS_X) { weights[thread] = own_weight; }
    for (var n = thread + ${THREADS}; n < TAPS_Y * TAPS_X; n += ${THREADS}) { weights[n] = w_at(first_weight + n); }
    workgroupBarrier();

    let column = modulo(thread, ${TILE[1] // 4});
    let row = quotient(thread, ${TILE[1] // 4}) * ${THREAD_ROWS};
    #for r in range(THREAD_ROWS)
    var sum${r} = ${T4}();
    #end
    for (var tap_y = 0; tap_y < TAPS_Y; tap_y += ${ROWS_TOGETHER}) {
        let corner = (row * ${STRIDE[0]} + tap_y * ${DILATION[0]}) * HALO_QUADS + column * ${STRIDE[1]};
        #for y in sorted(set(r * STRIDE[0] + t * DILATION[0] for r in range(THREAD_ROWS) for t in range(ROWS_TOGETHER)))
        #for q in sorted(set(x // 4 for under_tap in COLUMNS for x in under_tap))
        let row${y}_${q}: ${T4} = ${"unpack_" + HALF if HALF else ""}(pixels[corner + ${y} * HALO_QUADS + ${q}]);
        #end
        #end
        #for t in range(ROWS_TOGETHER)
        #for tap_x, under_tap in enumerate(COLUMNS)
        let weight${t}_${tap_x}: ${T} = weights[(tap_y + ${t}) * TAPS_X + ${tap_x}];
        #for r in range(THREAD_ROWS)
        sum${r} += ${T4}(${", ".join("row%d_%d[%d]" % (r * STRIDE[0] + t * DILATION[0], x // 4, x % 4) for x in under_tap)}) * weight${t}_${tap_x};
        #end
        #end
        #end
    }

    if (left + column < out_quads) {
        let first = (plane * u.out_y + top + row) * out_quads + left + column;
        #for r in range(THREAD_ROWS)
        if (top + row + ${r} < u.out_y) { store_quad(first + ${r} * out_quads, finish_quad(first + ${r} * out_quads, sum${r})); }
        #end
    }
}
