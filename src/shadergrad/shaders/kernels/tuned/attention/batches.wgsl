// Where the first element is for an item of the queries' batch. Except in the mask, a row's elements are neighbours,
// and start a quad.
#for name in VIEWS
fn ${name}_first(batch: i32) -> i32 {
    let own = ${"quotient(batch, u.sharing)" if name in ("k", "v") else "batch"};
    return u.${name}_start + quotient(own, u.${name}_heads) * u.${name}_sequence + modulo(own, u.${name}_heads) * u.${name}_head;
}
#end

// Where the first query stands. It is clamped so that sums of places and windows don't overflow.
#if POSITIONED
fn first_place(batch: i32) -> i32 { return clamp(position_at(quotient(batch, u.per_position)), -536870912, 536870912); }
#else
fn first_place(batch: i32) -> i32 { return 0; }
#end

// A query at `place` sees the keys from `first_key` to `last_key`.
#if CAUSAL
fn first_key(place: i32) -> i32 { return max(place - u.window + 1, 0); }
fn last_key(place: i32) -> i32 { return min(place, u.keys - 1); }
fn sees(place: i32, key: i32) -> bool { return within(place - key, u.window) && key < u.keys; }
// A query that sees nothing has no weights, and gives zeros.
fn reciprocal_total(total: f32) -> f32 { return select(1.0 / total, 0.0, bitcast<u32>(total) == 0u); }
#else
fn first_key(place: i32) -> i32 { return 0; }
fn last_key(place: i32) -> i32 { return u.keys - 1; }
fn sees(place: i32, key: i32) -> bool { return key < u.keys; }
fn reciprocal_total(total: f32) -> f32 { return 1.0 / total; }
#end
