#include box_overlap.wgsl

// Four words for each box: a bit for each earlier box of its own block that overlaps it.
fn value(i: i32) -> u32 {
    let n = quotient(i, 4);
    let first = n - modulo(modulo(n, u.length), ${BLOCK}) + 32 * modulo(i, 4);
    let mine: vec4f = box_at(n);
    var rivals: u32 = 0u;
    for (var k = 0; k < min(32, n - first); k++) {
        if (overlap(box_at(first + k), mine)) { rivals |= 1u << u32(k); }
    }
    return rivals;
}
