// A workgroup computes a ROWS x COLUMNS tile, DEPTH terms at a time through shared memory, and each subgroup keeps a
// block of it in cooperative matrices. The next slice is fetched while this one is multiplied.
// With a PARTNER, the lines of a second matrix, c, follow b's in the tile, and their sums are that operand of the epilogue.
#include matrices.wgsl
const ROWS = ${TILE.rows};
const COLUMNS = ${TILE.columns};
const DEPTH = ${TILE.depth};
const DEPTH_OCTETS = DEPTH / 8;
const COLUMN_OCTETS = COLUMNS / 8;
const COLUMN_QUADS = COLUMNS / 4;

// Lines are padded to an odd length, so that a matrix's rows lie in different banks.
const A_LINE = ${TILE.a_line};
const B_LINE = ${TILE.b_line};
const SUM_LINE = ${TILE.sum_line};
const B_START = ROWS * A_LINE;
var<workgroup> tile: array<vec4u, ${TILE.shared_bytes // 16}>;  // a slice of A and B, and at the end sums

// The row of A that a thread fetches. Eight threads store together, and these rows keep them in different banks.
fn fetched_row(thread: i32) -> i32 {
    let row = quotient(thread, DEPTH_OCTETS);
    #if TILE.depth < 64 and THREADS % TILE.depth == 0
    return (row & -8) + modulo(row, 8 / DEPTH_OCTETS) * DEPTH_OCTETS + quotient(row & 7, 8 / DEPTH_OCTETS);
    #else
    return row;
    #end
}

#if not BY_COLUMNS
// B[k, column .. column + 7]. Operands whose rows aren't whole octets are loaded in quads.
fn b_terms(k: i32, column: i32) -> vec4u {
    #if FETCH == "quad_pair"
    b_seek(min(column, 4 * u.row_quads - 8));
    return b_load(k);
    #else
    b_seek(min(column, 4 * u.row_quads - 4));
    let low: vec2u = b_load(k);
    b_seek(min(column + 4, 4 * u.row_quads - 4));
    return vec4u(low, b_load(k));
    #end
}
#end

// Four neighbouring results, added over the subgroups that shared the depth.
fn sum_quad(line: i32, quad: i32) -> vec4f {
    var total: vec4f = bitcast<vec4f>(tile[line * SUM_LINE + quad]);
    #for z in range(1, TILE.split.subgroups_z)
    total += bitcast<vec4f>(tile[(${z * TILE.band} + line) * SUM_LINE + quad]);
    #end
    return total;
}

#if PARTNER is not None
var<private> partner: vec4f;
fn operand${PARTNER}_quad(q: i32) -> vec4f { return partner; }
#end

fn work(group: i32, local_index: i32) {
    let thread = subgroupId() * ${TILE.subgroup_size} + subgroupInvocationId();
    let tile_row = quotient(group, u.tiles_x);
    let product = quotient(tile_row, u.tiles_y);
    let part = quotient(product, u.batches);
    let first_row = modulo(tile_row, u.tiles_y) * ROWS;
    let first_column = modulo(group, u.tiles_x) * COLUMNS;
    let first = part * u.part_depth;
    let stop = min(first + u.part_depth, select_batch(modulo(product, u.batches)));

    // What this thread fetches. Past the edge it repeats the last row or columns, whose results are dropped.
    let a_row = fetched_row(thread);
    let a_step = modulo(thread, DEPTH_OCTETS);
    #if BY_COLUMNS
    let b_own_column = ${"a_row" if RUN == 8 else "quotient(thread, DEPTH / %d)" % RUN};
    let b_step = modulo(thread, DEPTH / ${RUN}) * ${RUN // 8};
    #else
    let b_step = quotient(thread, COLUMN_OCTETS);
    let b_column_octet = modulo(thread, COLUMN_OCTETS);
    #end
    #for row in TILE.a_rows
    let line${row}: vec4i = a_line(min(first_row + a_row + ${row}, u.rows - 1));
    var next_a${row}: vec4u = vec4u(0u);
    #end
    #for row in TILE.b_rows
    var next_b${row}: ${"bc"[row // TILE.columns] + "_Fetched" if BY_COLUMNS else "vec4u"};
    #end

    // What its subgroup computes: every `subgroups_y`th row of matrices from y on, in the zth share of each slice.
    let x = modulo(subgroupId(), ${TILE.split.subgroups_x});
    let y = modulo(quotient(subgroupId(), ${TILE.split.subgroups_x}), ${TILE.split.subgroups_y});
    let z = quotient(subgroupId(), ${TILE.split.subgroups_x * TILE.split.subgroups_y});
    let own_a = y * M * A_LINE + z * ${TILE.split.steps} * K / 8;
    #if BY_COLUMNS
    let own_b = B_START + x * ${TILE.split.matrices_x} * N * B_LINE + z * ${TILE.split.steps} * K / 8;
    #else
    let own_b = B_START + z * ${TILE.split.steps} * K * B_LINE + x * ${TILE.split.matrices_x} * N / 8;
    #end
    #for m, n in TILE.sums
    var sum${m}_${n}: Sum = Sum();
    #end

    // An operand of the epilogue that depends only on the column, such as a bias, is loaded once.
    let quad = modulo(thread, COLUMN_QUADS);
    let result_quad = (first_column >> 2u) + quad;
    own_column = min(result_quad, u.result_quads - 1);
    #for k, (dtype, operand) in enumerate(OPERANDS)
    #if operand.by_column
    let lanes${k}: ${quad_type(dtype)} = operand${k}_lanes(0);
    #end
    #end

    {
        let k = first;
        #include product_fetch.wgsl
    }
    for (var k = first + DEPTH; k - DEPTH < stop; k += DEPTH) {
        #for row in TILE.a_rows
        if (${"a_row < ROWS" if TILE.a_rows.step > TILE.rows else "true"}) { tile[(a_row + ${row}) * A_LINE + a_step] = next_a${row}; }
        #end
        #for row in TILE.b_rows
        #if BY_COLUMNS
        if (${"b_own_column < COLUMNS" if TILE.b_rows.step > TILE.columns else "true"}) {
            #for at in range(0, RUN, 8)
            tile[B_START + (b_own_column + ${row}) * B_LINE + b_step + ${at // 8}] = ${"bc"[row // TILE.columns]}_halves${at}(next_b${row}, first_column + b_own_column + ${row % TILE.columns}, k - DEPTH + 8 * b_step, stop);
            #end
        }
        #else
        if (${"b_step < DEPTH" if TILE.b_rows.step > TILE.depth else "true"}) { tile[B_START + (b_step + ${row}) * B_LINE + b_column_octet] = next_b${row}; }
        #end
        #end
        #include product_fetch.wgsl
        workgroupBarrier();
        for (var step = 0; step < ${TILE.split.steps}; step++) {
            #for n in range(TILE.split.matrices_x)
            #if BY_COLUMNS
            let right${n}: Right = matrixLoadColumns<Right>(&tile, own_b + ${n} * N * B_LINE + step * (K / 8), B_LINE);
            #else
            let right${n}: Right = matrixLoad<Right>(&tile, own_b + step * K * B_LINE + ${n} * N / 8, B_LINE);
            #end
            #end
            #for m in range(TILE.split.matrices_y)
            let left${m}: Left = matrixLoad<Left>(&tile, own_a + ${m * TILE.band} * A_LINE + step * (K / 8), A_LINE);
            #end
            #for m, n in TILE.sums
            sum${m}_${n} = matrixMultiplyAdd(left${m}, right${n}, sum${m}_${n});
            #end
        }
        workgroupBarrier();
    }

    // Only in memory does an element of a matrix have a known place. So the sums go there, a band of rows at a time.
    // A thread takes several rows together, and loads their operands first, so that it waits for them only once.
    for (var start = 0; start < ROWS; start += ${TILE.stored_rows.stop}) {
        let own_line = modulo(start, ${TILE.band}) + quotient(thread, COLUMN_QUADS);
        #for r in TILE.stored_rows
        let row${r} = first_row + start + quotient(thread, COLUMN_QUADS) + ${r};
        let place${r} = result_row(row${r});
        let is_kept${r}: bool = ${"own_line < %d && " % TILE.band if TILE.stored_rows.step > TILE.band else ""}row${r} < u.rows && place${r} >= 0 && result_quad < u.result_quads;
        let at${r} = select(0, part * u.part_quads + place${r} * u.result_quads + result_quad, is_kept${r});
        #for k, (dtype, operand) in enumerate(OPERANDS)
        #if has_quads(dtype) and k != PARTNER
        let lanes${k}_${r}: ${quad_type(dtype)} = ${"lanes%d" % k if operand.by_column else "operand%d_lanes(at%d)" % (k, r)};
        #end
        #end
        #end
        if (modulo(start, ${TILE.band}) == 0) {
            if (start > 0) { workgroupBarrier(); }
            #for m in range(TILE.split.matrices_y)
            if (start == ${m * TILE.band}) {
                #for n in range(TILE.split.matrices_x)
                matrixStore(&tile, (z * ${TILE.band} + y * M) * SUM_LINE + (x * ${TILE.split.matrices_x} + ${n}) * N / 4, SUM_LINE, sum${m}_${n});
                #end
            }
            #end
            workgroupBarrier();
        }
        #for r in TILE.stored_rows
        let head${r}: vec4f = sum_quad(modulo(own_line + ${r}, ${TILE.band}), quad);
        #if PARTNER is not None
        let second${r}: vec4f = sum_quad(modulo(own_line + ${r}, ${TILE.band}), COLUMN_QUADS + quad);
        partner = vec4f(${", ".join(narrowed("second%d.%s" % (r, lane), RESULT) for lane in "xyzw")});
        let lanes${PARTNER}_${r}: vec4f = partner;
        #end
        #if OPERANDS and has_quads(*(dtype for dtype, _ in OPERANDS))
        #for lane in "xyzw"
        let ${lane}${r}: ${OUT} = formula(head${r}.${lane}${"".join(", lanes%d_%d.%s" % (k, r, lane) for k in range(len(OPERANDS)))});
        #end
        let finished${r}: ${OUT4} = ${OUT4}(x${r}, y${r}, z${r}, w${r});
        #else
        let finished${r}: ${OUT4} = finish_quad(at${r}, head${r});
        #end
        #end
        #for r in TILE.stored_rows
        if (is_kept${r}) { store_quad(at${r}, finished${r}); }
        #end
    }
}
