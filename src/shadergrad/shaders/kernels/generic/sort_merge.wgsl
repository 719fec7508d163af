// Merges each pair of neighbouring sorted runs in a row. An invocation finds by bisection how far the merge has
// come at its first output, and goes on from there. The left run wins ties.
var<private> left: i32;
var<private> left_end: i32;
var<private> right: i32;
var<private> right_end: i32;
var<private> remaining: i32;

fn seek(i: i32) {
    let row = quotient(i, u.merged_length);
    let along = modulo(i, u.merged_length);
    let rank = modulo(along, u.scalar_merged_width);
    let first = row * u.length + quotient(along, u.scalar_merged_width) * 2 * u.scalar_width;
    left_end = min(first + u.scalar_width, (row + 1) * u.length);
    right_end = min(left_end + u.scalar_width, (row + 1) * u.length);
    var low = max(0, rank - (right_end - left_end));
    var high = min(rank, left_end - first);
    while (low < high) {
        let taken = (low + high) >> 1u;
        let needs_more: bool = items_at(first + taken).x <= items_at(left_end + rank - taken - 1).x;
        low = select(low, taken + 1, needs_more);
        high = select(taken, high, needs_more);
    }
    left = first + low;
    right = left_end + rank - low;
    remaining = min(u.scalar_merged_width, right_end - first) - rank;
}

fn next_item(i: i32) -> vec2u {
    if (remaining == 0) { seek(i); }
    let a: vec2u = items_at(min(left, left_end - 1));
    let b: vec2u = items_at(min(right, right_end - 1));
    let takes_left: bool = right == right_end || (left < left_end && a.x <= b.x);
    left += i32(takes_left);
    right += i32(!takes_left);
    remaining -= 1;
    return select(b, a, takes_left);
}

fn block(n: i32) {
    remaining = 0;
    #if FRAGMENT
    let even: vec2u = next_item(2 * n);
    result0 = vec4u(even, next_item(min(2 * n + 1, u.elements - 1)));
    #else
    for (var i = n * ${ITEMS}; i < min((n + 1) * ${ITEMS}, u.elements); i++) { store(i, next_item(i)); }
    #end
}
