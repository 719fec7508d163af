// Rows of updates are added in sorted order, a quad at a time. Whole blocks of one position are totalled beforehand.
fn updates_between(first: i32, end: i32, column: i32) -> vec4f {
    var total: vec4f = vec4f(float_from_bits(0x80000000u));
    var k = first;
    for (; k + 4 <= end; k += 4) {
        #for turn in range(4)
        let term${turn}: vec4f = updates_quad(order_at(k + ${turn}) * u.row_quads + column);
        #end
        total += (term0 + term1) + (term2 + term3);
    }
    for (; k < end; k++) { total += updates_quad(order_at(k) * u.row_quads + column); }
    return total;
}

fn quad(q: i32) -> vec4f {
    let row = quotient(q, u.row_quads);
    let column = q - row * u.row_quads;
    #if JOB == "blocks"
    let first = row * ${BLOCK};
    let is_used: bool = positions_at(order_at(first)) == positions_at(order_at(first + ${BLOCK - 1}));
    return updates_between(first, select(first, first + ${BLOCK}, is_used), column);
    #else
    let original: vec4f = base_quad(q);
    let low = bounds_at(row);
    let high = bounds_at(row + 1);
    if (low == high) { return original; }
    let blocks_begin = min(quotient(low + ${BLOCK - 1}, ${BLOCK}) * ${BLOCK}, high);
    let blocks_end = max(quotient(high, ${BLOCK}) * ${BLOCK}, blocks_begin);
    var total: vec4f = updates_between(low, blocks_begin, column);
    for (var k = blocks_begin; k < blocks_end; k += ${BLOCK}) {
        total += blocks_quad(quotient(k, ${BLOCK}) * u.row_quads + column);
    }
    return original + (total + updates_between(blocks_end, high, column));
    #end
}
