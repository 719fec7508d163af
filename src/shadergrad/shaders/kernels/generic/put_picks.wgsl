// For each pick its position, or once those are sorted the last pick with the same one.
#include put_lookup.wgsl

fn value(pick: i32) -> i32 { return ${'last_pick(position_of(pick))' if SORTED else 'position_of(pick)'}; }
