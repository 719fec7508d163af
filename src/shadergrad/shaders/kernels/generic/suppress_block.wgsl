#include box_overlap.wgsl

// Settles one block, whose earlier blocks are settled, and removes every later box that its survivors overlap.
// Each invocation replays the block's greedy choice on the bits, which is cheaper than another launch.
fn value(i: i32) -> bool {
    if (!stays_at(i)) { return false; }
    let first = i - modulo(i, u.length) + u.scalar_block_start;
    let mine: vec4f = box_at(i);
    var survivors: vec4u = vec4u(0u);
    for (var k = 0; k < min(${BLOCK}, i - first); k++) {
        if (stays_at(first + k)) {
            let beaten: vec4u = rivals_quad(first + k) & survivors;
            if ((beaten.x | beaten.y | beaten.z | beaten.w) == 0u) {
                if (overlap(box_at(first + k), mine)) { return false; }
                let word = k >> 5u;
                survivors |= vec4u(u32(word == 0), u32(word == 1), u32(word == 2), u32(word == 3)) * (1u << u32(k & 31));
            }
        }
    }
    return true;
}
