// A workgroup keeps 16 * ROWS rows of its own in shared memory, and other tensors' rows pass by them, 32 at a time. A
// thread has the own rows y, y + 16, ..., the passing rows x, x + 8, ..., and of a row of sums the quads x, x + 8, ...
#include batches.wgsl
const OWN = ${16 * TILE.rows};
#for name in OWNED
var<workgroup> own_${name}: array<vec4f, OWN * ${TILE.quads(name)}>;  // by columns
#end
var<workgroup> passing: array<vec4f, ${32 * TILE.line}>;
var<workgroup> weights: array<vec4f, 8 * OWN>;

// Of four neighbouring threads, two share each read.
fn x_of(thread: i32) -> i32 { return (thread >> 1u) & 7; }
fn y_of(thread: i32) -> i32 { return (thread & 1) + 2 * (thread >> 4u); }
// The thread with this one's own rows and another x.
fn partner(thread: i32, x: i32) -> i32 { return (thread & 113) + 2 * x; }

// Where a quad of passing row `low + high` is, with `low` below 8. Against bank conflicts, lines are odd or shuffled.
fn slot(low: i32, high: i32, quad: i32) -> i32 { return (low + high) * ${TILE.line} + ${"quad" if TILE.line % 2 else "(quad ^ low)"}; }

// Quad n of the rows from `first` on, with zeros from row `end` on. Halves stay packed until they are shared.
#for name, half in HALVES
alias Fetched_${name} = ${"vec2u" if half else "vec4f"};
fn fetch_${name}(start: i32, first: i32, end: i32, n: i32) -> Fetched_${name} {
    var loaded: Fetched_${name} = ${"vec2u(0u)" if half else "vec4f(0.0)"};
    if (quotient(n, ${TILE.quads(name)}) < end - first) {
        loaded = ${name}_${"element" if half else "quad"}(((start + (first + quotient(n, ${TILE.quads(name)})) * u.${name}_row) >> 2u) + modulo(n, ${TILE.quads(name)}));
    }
    return loaded;
}
fn share_${name}(n: i32, loaded: Fetched_${name}) {
    let row = quotient(n, ${TILE.quads(name)});
    let quad = modulo(n, ${TILE.quads(name)});
    #if name in OWNED
    if (row < OWN) { own_${name}[quad * OWN + row] = ${"unpack_%s(loaded)" % half if half else "loaded"}; }
    #else
    if (row < 32) { passing[slot(row & 7, row & 24, quad)] = ${"unpack_%s(loaded)" % half if half else "loaded"}; }
    #end
}
#end
