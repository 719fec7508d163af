// A pick's position along the axis, or the length if it is dropped. And the last pick with a position, or -1.
#if SORTED
fn position_of(pick: i32) -> i32 { return positions_at(pick); }

fn last_pick(position: i32) -> i32 {
    var low = 0;
    var high = u.picks;
    while (low < high) {
        let middle = low + ((high - low) >> 1u);
        let is_after: bool = position_of(order_at(middle)) > position;
        low = select(middle + 1, low, is_after);
        high = select(high, middle, is_after);
    }
    let pick = order_at(max(low - 1, 0));
    return select(-1, pick, position_of(pick) == position);
}
#else
fn position_of(pick: i32) -> i32 {
    #if DROPS
    if (!is_inside_${INDEX}(indices_at(pick), u.length)) { return u.length; }
    #end
    return position_${INDEX}(indices_at(pick), u.length);
}

fn last_pick(position: i32) -> i32 {
    var pick = u.picks - 1;
    for (; pick >= 0; pick--) {
        if (position_of(pick) == position) { break; }
    }
    return pick;
}
#end
