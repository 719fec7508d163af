// Sweeps of Jacobi's method. A column is A v above v, for one of n orthogonal vectors v. A team of threads turns each
// pair, until the columns' upper halves are orthogonal, or for a symmetric matrix until one's is to the other's v.
// Pairs meet as in a round-robin tournament. The last column's first element is 1 once a sweep has turned nothing.
#include workspace.wgsl
var<workgroup> partial: array<vec4f, ${THREADS}>;
var<workgroup> last_turned: atomic<i32>;

#if HELD
var<workgroup> held: array<f32, ${HELD}>;
fn entry(row: i32, column: i32) -> f32 { return held[column * (u.rows + 1) + row]; }
fn change(row: i32, column: i32, x: f32) { held[column * (u.rows + 1) + row] = x; }
#else
fn entry(row: i32, column: i32) -> f32 { return at(row, column); }
fn change(row: i32, column: i32, x: f32) { put(row, column, x); }
#end

// The two diagonal elements, the one between them, and the size of that one's terms.
fn products(row: i32, p: i32, q: i32) -> vec4f {
    let x = vec2f(entry(row, p), entry(row, q));
    #if SYMMETRIC
    let v = vec2f(entry(row + u.columns - 1, p), entry(row + u.columns - 1, q));
    #else
    let v = x;
    #end
    let mixed: vec2f = 0.5 * x * v.yx;
    return vec4f(x * v, mixed.x + mixed.y, abs(mixed.x) + abs(mixed.y));
}

fn work(group: i32, thread: i32) {
    select_matrix(group);
    let n = u.columns - 1;
    let rounds = (n - 1) | 1;
    let lanes = min(quotient(${THREADS}, (rounds + 1) >> 1u), 16);
    let pair = quotient(thread, lanes);
    let lane = thread - pair * lanes;
    if (thread == 0) { atomicStore(&last_turned, select(-1, -2, at(0, n) != 0.0)); }
    #if HELD
    for (var i = thread; i < n * u.rows; i += ${THREADS}) { held[i + quotient(i, u.rows)] = at(i, 0); }
    #end

    // Barriers must not depend on the data, so a matrix that is done only skips the work between them.
    for (var sweep = 0; sweep < u.scalar_sweeps; sweep++) {
        workgroupBarrier();
        let goes_on: bool = atomicLoad(&last_turned) >= sweep - 1 && 2 * pair <= rounds;
        for (var meeting = 0; meeting < rounds; meeting++) {
            let ahead = meeting + pair - select(0, rounds, meeting + pair >= rounds);
            let behind = select(meeting - pair + select(0, rounds, meeting < pair), rounds, pair == 0);
            let p = min(ahead, behind);
            let q = max(ahead, behind);
            let has_pair: bool = goes_on && q < n;
            if (has_pair) {
                var sums = vec4f(0.0);
                for (var row = lane; row < n; row += lanes) { sums += products(row, p, q); }
                partial[thread] = sums;
            }
            workgroupBarrier();
            if (has_pair) {
                var sums = vec4f(0.0);
                for (var other = 0; other < lanes; other++) { sums += partial[pair * lanes + other]; }
                let noise: f32 = max(sums.w, sqrt(abs(sums.x)) * sqrt(abs(sums.y))) * ${TOLERANCE};
                let gap: f32 = 0.5 * (sums.y - sums.x);
                // The matrix is scaled to about 1, and the floor keeps subnormal numbers out of the angle.
                if (is_finite(noise) && abs(sums.z) > max(noise, 1e-30)) {
                    let sides: vec2f = vec2f(gap, sums.z) / max(abs(gap), abs(sums.z));
                    let tangent: f32 = negated_if(sides.y, gap < 0.0) / (abs(sides.x) + sqrt(dot(sides, sides)));
                    let secant: f32 = sqrt_f(1.0 + tangent * tangent);
                    let sine: f32 = tangent / secant;
                    let half_tangent: f32 = tangent / (1.0 + secant);
                    // As small corrections, which keep the lengths better than a rounded cosine does.
                    for (var row = lane; row < u.rows; row += lanes) {
                        let x = vec2f(entry(row, p), entry(row, q));
                        change(row, p, x.x - sine * as_rounded(x.y + half_tangent * x.x));
                        change(row, q, x.y + sine * as_rounded(x.x - half_tangent * x.y));
                    }
                    if (lane == 0) { atomicStore(&last_turned, sweep); }
                }
            }
            #if not HELD
            storageBarrier();
            #end
            workgroupBarrier();
        }
    }

    #if HELD
    for (var i = thread; i < n * u.rows; i += ${THREADS}) { put(i, 0, held[i + quotient(i, u.rows)]); }
    #end
    if (thread == 0) { put(0, n, f32(atomicLoad(&last_turned) < u.scalar_sweeps - 1)); }
}
