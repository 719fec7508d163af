// Whole systems of up to SIDE rows. A team of SIDE threads solves COLUMNS of one's right sides, with a row in each
// thread's registers. Rows aren't swapped: each has its turn as the pivot's. The output is the solutions, and a second
// plane starts with each matrix's doubt. Without b, the right side is the identity.
const STRIDE = ${SIDE + 4};
var<workgroup> upper: array<f32, ${THREADS * (SIDE + 4)}>;  // by turns: a row from its diagonal on, and its right sides
var<workgroup> factors: array<f32, ${THREADS * SIDE}>;  // L, by turns and threads
var<workgroup> sizes: array<u32, ${THREADS}>;
var<workgroup> pivot_shares: array<f32, ${THREADS}>;
var<workgroup> doubts: array<atomic<i32>, ${THREADS // SIDE}>;
var<private> leader: i32;
var<private> own_thread: i32;

// Of L, a thread reads only its own row.
fn at(row: i32, column: i32) -> f32 {
    if (column < row) { return factors[column * ${THREADS} + own_thread]; }
    return upper[(leader + row) * STRIDE + column - row];
}
fn shares_at(i: i32) -> f32 { return pivot_shares[i]; }
#include pivots.wgsl
#include share_of_pivot.wgsl
#include doubt_of_pivot.wgsl

// Each thread's size in, and the team's largest out.
fn largest_of_team(size: u32) -> u32 {
    sizes[own_thread] = size;
    workgroupBarrier();
    var largest = 0u;
    #for k in range(SIDE)
    largest = max(largest, sizes[leader + ${k}]);
    #end
    return largest;
}

// Most matrices need no close look. If every pivot is at least s times all of U, no share is below s.
fn note_doubt(team: i32, turn: i32) {
    let is_real: bool = turn < u.rows;
    let start = (leader + min(turn, u.rows - 1)) * STRIDE;
    var largest = 0u;
    #for k in range(SIDE)
    largest = max(largest, size_bits(upper[start + ${k}]));
    #end
    let least: f32 = max(bitcast<f32>(largest_of_team(largest)) * ${2.0**-8}, 1e-30);
    workgroupBarrier();
    let is_sure: bool = largest_of_team(u32(size_bits(upper[start]) <= size_bits(least) || largest >= 0x7f800000u)) == 0u;
    if (is_real && !is_sure) { pivot_shares[leader + turn] = share_of(turn); }
    workgroupBarrier();
    if (is_real && !is_sure) { atomicMax(&doubts[team], doubt_of(turn, leader)); }
    workgroupBarrier();
}

fn work(group: i32, thread: i32) {
    let team = thread >> ${SIDE.bit_length() - 1}u;
    let row = thread & ${SIDE - 1};
    own_thread = thread;
    leader = thread & ${-SIDE};
    let job = group * ${THREADS // SIDE} + team;
    let matrix = min(quotient(job, u.parts), u.matrices - 1);
    let first = modulo(job, u.parts) * ${COLUMNS};
    let line = matrix * u.rows + min(row, u.rows - 1);
    #if IN_QUADS
    #for q in range(SIDE // 4)
    var quad${q} = vec4f(0.0);
    if (${4 * q} < u.rows) { quad${q} = a_quad(line * (u.rows >> 2u) + ${q}); }
    #end
    #end
    #for k in range(SIDE)
    #if IN_QUADS
    var x${k}: f32 = quad${k // 4}.${"xyzw"[k % 4]};
    #else
    var x${k} = 0.0;
    if (${k} < u.rows) { x${k} = a_at(line * u.rows + ${k}); }
    #end
    #end
    #for c in range(COLUMNS)
    var y${c}: f32 = ${"b_at(line * u.width + min(first + %d, u.width - 1))" % c if HAS_B else "f32(row == first + %d)" % c};
    #end
    if (row == 0) { atomicStore(&doubts[team], 0); }

    var turn = ${SIDE};
    for (var j = 0; j < u.rows; j++) {
        // As bits, so NaN wins. The lowest ones give way to the row's number.
        let bid: u32 = select(0u, 0x80000000u | (size_bits(x0) & 0xffffffe0u) | u32(31 - row), turn > j && row < u.rows);
        let start = (leader + j) * STRIDE;
        let best: u32 = largest_of_team(bid);
        if (bid == best) {
            turn = j;
            #for k in range(SIDE)
            upper[start + ${k}] = x${k};
            #end
            #for c in range(COLUMNS)
            upper[start + ${SIDE + c}] = y${c};
            #end
        }
        workgroupBarrier();
        if (turn > j) {
            let factor: f32 = select(over_pivot(x0, upper[start]), 0.0, is_no_pivot(upper[start]));
            factors[j * ${THREADS} + thread] = factor;
            // The registers move up by one, so that the next column is in the first.
            #for k in range(1, SIDE)
            x${k - 1} = x${k} - factor * upper[start + ${k}];
            #end
            x${SIDE - 1} = 0.0;
            #for c in range(COLUMNS)
            y${c} -= factor * upper[start + ${SIDE + c}];
            #end
        }
    }
    note_doubt(team, turn);

    for (var j = u.rows - 1; j >= 0; j--) {
        let solved = (leader + j) * STRIDE + ${SIDE};
        if (turn == j) {
            #for c in range(COLUMNS)
            y${c} = over_pivot(y${c}, x0);
            upper[solved + ${c}] = y${c};
            #end
        }
        workgroupBarrier();
        if (turn < j) {
            #for c in range(COLUMNS)
            y${c} -= upper[(leader + turn) * STRIDE + j - turn] * upper[solved + ${c}];
            #end
        }
    }
    if (job < u.matrices * u.parts && row < u.rows) {
        #for c in range(COLUMNS)
        if (first + ${c} < u.width) { store((matrix * u.rows + turn) * u.width + first + ${c}, y${c}); }
        #end
        if (first + row == 0) { second_store(matrix, f32(atomicLoad(&doubts[team]))); }
    }
}
