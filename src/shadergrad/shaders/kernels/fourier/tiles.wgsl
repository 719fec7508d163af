// For the passes in which a workgroup transforms a tile: a few lines of `radix` points, eight points a thread.
#include ends.wgsl

var<workgroup> tile: array<vec2f, ${SLOTS}>;

// With gaps, so that strides of a power of two don't conflict. For numbers with no bit in common, slots add up.
fn slot(place: i32) -> i32 { return place + (place >> 4u) + (place >> 8u); }

// A thread's line in a tile of 2^bits, and its first point. Neighbouring threads take what is neighbouring in memory.
fn share(thread: i32, bits: u32, is_along: bool) -> vec2i {
    let team_bits: u32 = ${THREADS.bit_length() - 1}u - bits;
    let across: vec2i = vec2i(thread & ((1 << bits) - 1), thread >> bits);
    return select(across, vec2i(thread >> team_bits, thread & ((1 << team_bits) - 1)), is_along);
}

// A line's place in `outer`, its first point, its column, and the frequency that it has in the transforms so far.
fn origin(line: i32) -> vec4i {
    let row = quotient(min(line, u.lines - 1), u.inner);
    let outer = quotient(row, u.gap);
    return vec4i(outer, row - outer * u.gap, min(line, u.lines - 1) - row * u.inner, modulo(row - outer * u.gap, u.done));
}

fn root(steps: i32) -> vec2f { return root_of_unity(steps, u.span, bitcast<f32>(u.scalar_angle_0)); }

fn save(line: vec4i, term: i32, z: vec2f) {
    let n = (line.y - line.w) * u.radix + line.w + term * u.done;
    let i = (line.x * u.kept + n) * u.inner + line.z;
    if (${'n < u.kept' if WRITES_HALF else 'true'}) { store(i, finish(i, result(z, n))); }
}
