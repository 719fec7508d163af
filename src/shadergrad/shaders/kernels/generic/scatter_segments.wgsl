// Each entry of x stands for `span` sorted updates. An output takes the entries inside its segment, except for
// whole blocks of them, which the next level has.
#if COMBINE != "replace"
#include combine_run.wgsl
#end

fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let column = modulo(i, u.inner);
    let outer = quotient(row, u.length);
    let segment = min(outer, u.lists - 1) * (u.length + 1) + modulo(row, u.length);
    let low = quotient(bounds_at(segment) + u.span - 1, u.span);
    let high = quotient(bounds_at(segment + 1), u.span);
    let first = outer * u.entries;
    var total: ${T} = base_at(i);
    #if COMBINE == "replace"
    if (low < high) { total = x_at((first + high - 1) * u.inner + column); }
    #else
    var blocks_begin = quotient(low + ${BLOCK - 1}, ${BLOCK}) * ${BLOCK};
    var blocks_end = quotient(high, ${BLOCK}) * ${BLOCK};
    if (u.is_top != 0 || blocks_begin >= blocks_end) {
        blocks_begin = high;
        blocks_end = high;
    }
    if (low < blocks_begin) { total = combined(total, combine_run(first + low, first + blocks_begin, column)); }
    if (blocks_end < high) { total = combined(total, combine_run(first + blocks_end, first + high, column)); }
    #end
    return total;
}
