#include sort_key.wgsl

// From (outer, length, inner) to one row of items for each sequence to sort.
fn value(i: i32) -> vec2u {
    let row = quotient(i, u.length);
    let along = ${"i32(items_at(i).y)" if WORD else "modulo(i, u.length)"};
    let key: vec2u = sort_key(x_at((quotient(row, u.inner) * u.length + along) * u.inner + modulo(row, u.inner)));
    return vec2u(${"key.y ^ 0x80000000u" if WORD else "key.x"} ^ u32(u.scalar_inversion), u32(along));
}
