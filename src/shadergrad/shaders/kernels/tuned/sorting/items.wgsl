// An item is a key, whose unsigned order is the wanted one, and a position. A sort's first launch makes them from the
// tensor (outer, length, inner), and its last keeps only the positions. In between they lie in rows.
// A sort that gives "values" stores no items: each launch makes them, with the element's bits for a position.
#if X is None
fn row_start(row: i32) -> i32 { return row * u.length; }
fn item_at(start: i32, along: i32) -> vec2u { return source_at(start + along); }
#else
#include ../../generic/sort_key.wgsl
fn row_start(row: i32) -> i32 { return quotient(row, u.inner) * u.length * u.inner + modulo(row, u.inner); }
fn key_of(element: ${scalar_type(X)}) -> u32 {
    var key: u32 = sort_key(element).x;
    #if kind_of(X) == "f"
    key = select(key, 0u, key == 0x00800000u);  // for -inf, so that in either direction some value has the last key
    #end
    return key ^ u32(u.scalar_inversion);
}
fn item_at(start: i32, along: i32) -> vec2u {
    let element = source_at(start + along * u.inner);
    return vec2u(key_of(element), ${"bitcast<u32>(element)" if GIVES == "values" else "u32(along)"});
}
#end

// Past the row's end, an item that a stable sort leaves last.
fn item_or_last(start: i32, along: i32) -> vec2u {
    let item: vec2u = item_at(start, min(along, u.length - 1));
    #if GIVES == "values"
    let last: u32 = select(${"0x7fc00000u, 0xff800000u" if kind_of(X) == "f" else "0x7fffffffu, 0x80000000u" if kind_of(X) == "i" else "0xffffffffu, 0u"}, u.scalar_inversion != 0);
    return select(vec2u(0xffffffffu, last), item, along < u.length);
    #else
    return vec2u(select(0xffffffffu, item.x, along < u.length), item.y);
    #end
}

#if GIVES == "items"
fn result_start(row: i32) -> i32 { return row * u.result_length; }
fn put(start: i32, place: i32, item: vec2u) { store(start + place, item); }
#elif GIVES is not None
fn result_start(row: i32) -> i32 { return quotient(row, u.inner) * u.result_length * u.inner + modulo(row, u.inner); }
fn put(start: i32, place: i32, item: vec2u) {
    let i = start + place * u.inner;
    store(i, finish(i, bitcast<${T}>(item.y)));
}
#end
