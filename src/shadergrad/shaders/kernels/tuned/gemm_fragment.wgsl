// An invocation computes 4 rows of one texel, each to its own plane: 8 fetches for 64 multiplications.
fn block(n: i32) {
    let row_block = quotient(n, u.row_quads);
    let product = quotient(row_block, u.tiles_y);
    let first = quotient(product, u.batches) * u.part_depth;
    let stop = min(first + u.part_depth, select_batch(modulo(product, u.batches)));
    b_seek(4 * modulo(n, u.row_quads));
    #for m in range(4)
    let line${m}: vec4i = a_line(min(4 * modulo(row_block, u.tiles_y) + ${m}, u.rows - 1));
    var sum${m}: ${T4} = ${T4}(${T}(0));
    #end
    for (var k = first; k < stop; k += 4) {
        #for step in range(4)
        let b${step}: ${T4} = select(${T4}(${T}(0)), b_load(min(k + ${step}, stop - 1)), k + ${step} < stop);
        #end
        #for m in range(4)
        let a${m}: ${T4} = a_load(line${m}, k, stop);
        sum${m} += a${m}.x * b0 + a${m}.y * b1 + a${m}.z * b2 + a${m}.w * b3;
        #end
    }
    #for m in range(4)
    store_plane${m}(n, sum${m});
    #end
}
