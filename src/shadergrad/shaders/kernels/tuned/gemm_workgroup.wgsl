// A workgroup computes a ROWS x COLUMNS tile, DEPTH terms at a time through shared memory, and each thread keeps
// some rows and quads of it in registers. The next slice is fetched while this one is multiplied. In a tile with
// teams, each 32 threads have all of its results, and a share of each slice's terms.
const ROWS = ${TILE.rows};
const COLUMN_QUADS = ${TILE.columns // 4};
const DEPTH = ${TILE.depth};
const DEPTH_QUADS = ${TILE.depth // 4};
const THREADS_X = ${TILE.threads_x};

// A is kept transposed, so that one wide read gives a term of four rows. Its lines are ordered by their lane in the
// fetched quad, and padded, so that neighbouring threads store to different banks.
const A_LINE = ${TILE.a_line};
const A_SIZE = DEPTH * A_LINE;
// So is B, if it is read by columns. Otherwise it is kept in quads.
const B_LINE = ${TILE.b_line(True) if BY_COLUMNS else TILE.columns // 4};
const B_SIZE = DEPTH * B_LINE;

var<workgroup> a_tile: array<${T}, ${TILE.buffers} * A_SIZE>;
var<workgroup> b_tile: array<${T if BY_COLUMNS else T4}, ${TILE.buffers} * B_SIZE>;

#if TILE.teams > 1 and BY_COLUMNS
fn put_sums(q: i32, sums: ${T4}) { ${" ".join("b_tile[4 * q + %d] = sums[%d];" % (n, n) for n in range(4))} }
fn got_sums(q: i32) -> ${T4} { return ${T4}(${", ".join("b_tile[4 * q + %d]" % n for n in range(4))}); }
#elif TILE.teams > 1
fn put_sums(q: i32, sums: ${T4}) { b_tile[q] = sums; }
fn got_sums(q: i32) -> ${T4} { return b_tile[q]; }
#end

fn work(group: i32, thread: i32) {
    let tile_row = quotient(group, u.tiles_x);
    let product = quotient(tile_row, u.tiles_y);
    let part = quotient(product, u.batches);
    let first_row = modulo(tile_row, u.tiles_y) * ROWS;
    let first_quad = modulo(group, u.tiles_x) * COLUMN_QUADS;
    let first = part * u.part_depth;
    let stop = min(first + u.part_depth, select_batch(modulo(product, u.batches)));

    // What this thread fetches. Past the edge it repeats the last row or column, whose results are dropped.
    let a_row = quotient(thread, DEPTH_QUADS);
    let a_step = modulo(thread, DEPTH_QUADS);
    #if A_TRANSPOSED
    let a_term = quotient(thread, ROWS / 4);
    let a_rows = min(first_row + 4 * modulo(thread, ROWS / 4), u.rows - 4);
    let a_place = ((a_term & 3) * DEPTH_QUADS + (a_term >> 2u)) * A_LINE + 4 * modulo(thread, ROWS / 4);
    #end
    #if not BY_COLUMNS
    let b_step = quotient(thread, COLUMN_QUADS);
    b_seek(4 * min(first_quad + modulo(thread, COLUMN_QUADS), u.row_quads - 1));
    #end
    #for n in range(TILE.a_loads)
    #if not A_TRANSPOSED
    let line${n}: vec4i = a_line(min(first_row + a_row + ${n * THREADS * 4 // TILE.depth}, u.rows - 1));
    #end
    var next_a${n}: ${FETCHED} = no_terms();
    #end
    #for n in range(TILE.b_loads)
    var next_b${n}: ${FETCHED} = no_terms();
    #end

    // What it computes: fours of rows from 4 * y on, of quads x, x + THREADS_X, ... Each 32 threads take
    // 4 y by 8 x, and of any four neighbours two share each read, which halves the reads' cost.
    let x = ((thread >> 1u) & 7) + 8 * modulo(thread >> 5u, THREADS_X / 8);
    let y = (thread & 1) + ((thread >> 3u) & 2) + ${0 if TILE.teams > 1 else 4} * quotient(thread >> 5u, THREADS_X / 8);
    let team = ${"thread >> 5u" if TILE.teams > 1 else 0};
    #for m, q in TILE.outputs
    var sum${m}_${q}: ${T4} = ${T4}(${T}(0));
    #end

    if (first < stop) {
        let k = first;
        #include gemm_fetch.wgsl
    }
    var side = 0;
    for (var k = first + DEPTH; k - DEPTH < stop; k += DEPTH) {
        let a_side = side * A_SIZE;
        let b_side = side * B_SIZE;
        if (k > stop) {
            #for n in range(TILE.a_loads if A_TRANSPOSED else 0)
            if (k - DEPTH + a_term + ${n * THREADS * 4 // TILE.rows} >= stop) { next_a${n} = no_terms(); }
            #end
            #for name in "a" * (not A_TRANSPOSED) + "b" * BY_COLUMNS
            #for n in range(TILE.a_loads if name == "a" else TILE.b_loads)
            if (k - DEPTH + 4 * a_step >= stop) { next_${name}${n} = no_terms(); }
            #end
            #end
            #for n in range(0 if BY_COLUMNS else TILE.b_loads)
            if (k - DEPTH + b_step + ${n * THREADS * 4 // TILE.columns} >= stop) { next_b${n} = no_terms(); }
            #end
        }
        #for n in range(TILE.a_loads)
        let a_lanes${n}: ${T4} = unpacked(next_a${n});
        #for step, lane in enumerate("xyzw")
        #if A_TRANSPOSED
        a_tile[a_side + a_place + ${TILE.line_of(n * THREADS * 4 // TILE.rows) * TILE.a_line + step}] = a_lanes${n}.${lane};
        #else
        a_tile[a_side + (${step} * DEPTH_QUADS + a_step) * A_LINE + a_row + ${n * THREADS * 4 // TILE.depth}] = a_lanes${n}.${lane};
        #end
        #end
        #end
        #for n in range(TILE.b_loads)
        #if BY_COLUMNS
        if (${"true" if TILE.all_fetch_b else "a_row < %d" % TILE.columns}) {
            let lanes: ${T4} = unpacked(next_b${n});
            #for step, lane in enumerate("xyzw")
            b_tile[b_side + (${step} * DEPTH_QUADS + a_step) * B_LINE + a_row + ${n * THREADS * 4 // TILE.depth}] = lanes.${lane};
            #end
        }
        #elif TILE.all_fetch_b
        b_tile[b_side + thread + ${n * THREADS}] = unpacked(next_b${n});
        #else
        if (thread + ${n * THREADS} < B_SIZE) { b_tile[b_side + thread + ${n * THREADS}] = unpacked(next_b${n}); }
        #end
        #end
        workgroupBarrier();
        #include gemm_fetch.wgsl
        let own_a = a_side + 4 * y + team * ${TILE.depth // TILE.teams // 4} * A_LINE;
        let own_b = b_side + ${4 if BY_COLUMNS else 1} * x + team * ${TILE.depth // TILE.teams // (4 if BY_COLUMNS else 1)} * B_LINE;
        #for term in range(TILE.depth // TILE.teams)
        {
            #for m in range(TILE.thread_rows)
            let a${m}: ${T} = a_tile[own_a + ${TILE.line_of(term) * TILE.a_line + TILE.row_offset(m)}];
            #end
            #for q in range(TILE.thread_columns // 4)
            #if BY_COLUMNS
            let b${q}: ${T4} = ${T4}(${", ".join("b_tile[own_b + %d]" % (TILE.line_of(term) * TILE.b_line(True) + 4 * q * TILE.threads_x + lane) for lane in range(4))});
            #else
            let b${q}: ${T4} = b_tile[own_b + ${term * TILE.columns // 4 + q * TILE.threads_x}];
            #end
            #end
            #for m, q in TILE.outputs
            sum${m}_${q} += a${m} * b${q};
            #end
        }
        #end
        #if TILE.buffers == 2
        side = 1 - side;
        #else
        workgroupBarrier();
        #end
    }

    #if TILE.teams > 1
    // The sums meet in B's place, and each team finishes one of a thread's rows.
    #for m in range(TILE.thread_rows)
    put_sums((${m * TILE.teams} + team) * 32 + (thread & 31), sum${m}_0);
    #end
    workgroupBarrier();
    sum0_0 = ${" + ".join("got_sums((team * %d + %d) * 32 + (thread & 31))" % (TILE.teams, n) for n in range(TILE.teams))};
    #end
    // A product with this 1 frees the sums from the registers that a store needs, in which they multiply more slowly.
    let one: ${T} = ${"bitcast<f32>(0x3f800000 | u.scalar_zero)" if T == "f32" and not OPERANDS else T + "(1)"};
    #for m in range(TILE.thread_rows // TILE.teams)
    {
        let row = first_row + 4 * y + team + ${TILE.row_offset(m)};
        let place = result_row(row);
        #for q in range(TILE.thread_columns // 4)
        if (row < u.rows && place >= 0 && first_quad + x + ${q} * THREADS_X < u.row_quads) {
            own_column = first_quad + x + ${q} * THREADS_X;
            let at = part * u.part_quads + place * u.row_quads + own_column;
            store_quad(at, finish_quad(at, sum${m}_${q} * one));
        }
        #end
    }
    #end
}
