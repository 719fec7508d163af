#include sort_key.wgsl

fn value(i: i32) -> i32 {
    let wanted: vec2u = sort_key(values_at(i));
    var low = 0;
    var high = u.length;
    while (low < high) {
        let middle = low + ((high - low) >> 1u);
        let found: vec2u = sort_key(ascending_at(middle));
        let goes_after: bool = ${"less_l(found, wanted)" if SIDE == "left" else "!less_l(wanted, found)"};
        low = select(low, middle + 1, goes_after);
        high = select(middle, high, goes_after);
    }
    return low;
}
