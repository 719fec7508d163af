// A workgroup computes a ROWS x COLUMNS tile, DEPTH terms at a time through shared memory, and each thread keeps
// THREAD_ROWS x THREAD_QUADS quads of it in registers. The next slice is fetched while this one is multiplied.
const ROWS = ${TILE.rows};
const COLUMN_QUADS = ${TILE.columns // 4};
const DEPTH = ${TILE.depth};
const DEPTH_QUADS = ${TILE.depth // 4};
const THREADS_X = ${TILE.threads_x};
const THREADS_Y = ${THREADS // TILE.threads_x};
const B_SIZE = DEPTH * COLUMN_QUADS;

var<workgroup> a_tile: array<${T4}, ROWS * DEPTH_QUADS>;
var<workgroup> b_tile: array<${T4}, B_SIZE>;

fn work(group: i32, thread: i32) {
    let tile_row = quotient(group, u.tiles_x);
    let product = quotient(tile_row, u.tiles_y);
    let part = quotient(product, u.batches);
    let first_row = modulo(tile_row, u.tiles_y) * ROWS;
    let first_quad = modulo(group, u.tiles_x) * COLUMN_QUADS;
    let first = part * u.part_depth;
    let stop = min(first + u.part_depth, select_batch(modulo(product, u.batches)));
    let zero: ${T4} = ${T4}(${T}(0));

    // What this thread fetches. Past the edge it repeats the last row or column, whose results are dropped.
    let a_row = quotient(thread, DEPTH_QUADS);
    let a_step = modulo(thread, DEPTH_QUADS);
    let b_step = quotient(thread, COLUMN_QUADS);
    b_seek(4 * min(first_quad + modulo(thread, COLUMN_QUADS), u.row_quads - 1));
    #for n in range(TILE.a_loads)
    let line${n}: vec4i = a_line(min(first_row + a_row + ${n * THREADS * 4 // TILE.depth}, u.rows - 1));
    var next_a${n}: ${T4} = zero;
    #end
    #for n in range(TILE.b_loads)
    var next_b${n}: ${T4} = zero;
    #end

    // What it computes: rows y, y + THREADS_Y, ... of quads x, x + THREADS_X, ...
    let x = modulo(thread, THREADS_X);
    let y = quotient(thread, THREADS_X);
    #for m, q in TILE.outputs
    var sum${m}_${q}: ${T4} = zero;
    #end

    {
        let k = first;
        #include gemm_fetch.wgsl
    }
    for (var k = first + DEPTH; k - DEPTH < stop; k += DEPTH) {
        #for n in range(TILE.a_loads)
        a_tile[thread + ${n * THREADS}] = next_a${n};
        #end
        #for n in range(TILE.b_loads)
        #if TILE.all_fetch_b
        b_tile[thread + ${n * THREADS}] = next_b${n};
        #else
        if (thread + ${n * THREADS} < B_SIZE) { b_tile[thread + ${n * THREADS}] = next_b${n}; }
        #end
        #end
        workgroupBarrier();
        #include gemm_fetch.wgsl
        #for slice in range(TILE.depth // 4)
        {
            #for m in range(TILE.thread_rows)
            let a${m}: ${T4} = a_tile[(y + ${m} * THREADS_Y) * DEPTH_QUADS + ${slice}];
            #end
            #for step, lane in enumerate("xyzw")
            #for q in range(TILE.thread_columns // 4)
            let b${step}_${q}: ${T4} = b_tile[${4 * slice + step} * COLUMN_QUADS + x + ${q} * THREADS_X];
            #end
            #for m, q in TILE.outputs
            sum${m}_${q} += a${m}.${lane} * b${step}_${q};
            #end
            #end
        }
        #end
        workgroupBarrier();
    }

    #for m in range(TILE.thread_rows)
    {
        let row = first_row + y + ${m} * THREADS_Y;
        let place = result_row(row);
        #for q in range(TILE.thread_columns // 4)
        if (row < u.rows && place >= 0 && first_quad + x + ${q} * THREADS_X < u.row_quads) {
            let at = part * u.part_quads + place * u.row_quads + first_quad + x + ${q} * THREADS_X;
            store_quad(at, finish_quad(at, sum${m}_${q}));
        }
        #end
    }
    #end
}
