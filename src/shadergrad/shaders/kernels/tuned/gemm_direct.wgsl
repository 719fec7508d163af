// Without shared memory, an invocation computes 4 rows of one quad: 8 fetches for 64 multiplications.
// In the fragment stage each row goes to a plane of its own.
fn block(n: i32) {
    let row_block = quotient(n, u.row_quads);
    let product = quotient(row_block, u.tiles_y);
    let first = quotient(product, u.batches) * u.part_depth;
    let stop = min(first + u.part_depth, select_batch(modulo(product, u.batches)));
    #if not BY_COLUMNS
    b_seek(4 * modulo(n, u.row_quads));
    #end
    #for m in range(4)
    let line${m}: vec4i = a_line(min(4 * modulo(row_block, u.tiles_y) + ${m}, u.rows - 1));
    var sum${m}: ${T4} = ${T4}(${T}(0));
    #end
    for (var k = first; k < stop; k += 4) {
        #for c in range(4 if BY_COLUMNS else 0)
        let column${c}: ${T4} = b_column_load(4 * modulo(n, u.row_quads) + ${c}, k, stop);
        #end
        #for step in range(4)
        #if BY_COLUMNS
        let b${step}: ${T4} = ${T4}(${", ".join("column%d[%d]" % (c, step) for c in range(4))});
        #else
        let b${step}: ${T4} = select(${T4}(${T}(0)), b_load(min(k + ${step}, stop - 1)), k + ${step} < stop);
        #end
        #end
        #for m in range(4)
        let a${m}: ${T4} = a_load(line${m}, k, stop);
        sum${m} += a${m}.x * b0 + a${m}.y * b1 + a${m}.z * b2 + a${m}.w * b3;
        #end
    }
    #for m in range(4)
    #if FRAGMENT
    store_plane${m}(n, sum${m});
    #else
    let row${m} = 4 * modulo(row_block, u.tiles_y) + ${m};
    if (row${m} < u.rows && result_row(row${m}) >= 0) {
        own_column = modulo(n, u.row_quads);
        let at = quotient(product, u.batches) * u.part_quads + result_row(row${m}) * u.row_quads + own_column;
        store_quad(at, finish_quad(at, sum${m}));
    }
    #end
    #end
}
