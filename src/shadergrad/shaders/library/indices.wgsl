// Unsigned division is cheaper, and GLSL leaves the signed remainder of negatives undefined.
fn quotient(a: i32, b: i32) -> i32 { return i32(u32(a) / u32(b)); }
fn modulo(a: i32, b: i32) -> i32 { return i32(u32(a) % u32(b)); }
fn within(i: i32, size: i32) -> bool { return u32(i) < u32(size); }
fn texel_position(n: i32, shift: i32) -> vec2i { return vec2i(n & ((1 << u32(shift)) - 1), n >> u32(shift)); }

// A size written into the text. Behind a call, a division by zero in a dead branch is no compile error.
fn baked(size: i32) -> i32 { return size; }

// An index as NumPy reads it, clamped into the axis.
fn position_i(index: i32, size: i32) -> i32 { return clamp(select(index, index + size, index < 0), 0, size - 1); }
fn position_u(index: u32, size: i32) -> i32 { return i32(min(index, u32(size - 1))); }
fn position_l(index: vec2u, size: i32) -> i32 {
    if (index.y == l_from_i(i32(index.x)).y) { return position_i(i32(index.x), size); }
    return select(size - 1, 0, i32(index.y) < 0);
}

// Whether an index needs no clamping.
fn is_inside_i(index: i32, size: i32) -> bool { return index >= -size && index < size; }
fn is_inside_u(index: u32, size: i32) -> bool { return index < u32(size); }
fn is_inside_l(index: vec2u, size: i32) -> bool { return index.y == l_from_i(i32(index.x)).y && is_inside_i(i32(index.x), size); }

// For four indices at once.
fn quotients(a: vec4i, b: i32) -> vec4i { return vec4i(quotient(a.x, b), quotient(a.y, b), quotient(a.z, b), quotient(a.w, b)); }
fn is_quad(at: vec4i) -> bool { return ((at.x & 3) | (at.y - at.x - 1) | (at.z - at.x - 2) | (at.w - at.x - 3)) == 0; }
