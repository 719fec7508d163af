// Solves the panel's rows of four columns with the triangle on the diagonal. With `u.scalar_swaps` it takes all columns
// but the panel's own, first swaps their rows as the panel's pivots say, and solves only those on its right.
#include workspace.wgsl
var<workgroup> triangle: array<f32, 1024>;
var<workgroup> pivots: array<i32, 32>;
var<workgroup> solved: array<f32, 128>;

// The row that is solved in this turn.
fn row_of(turn: i32) -> i32 { return u.scalar_start + select(u.scalar_depth - 1 - turn, turn, u.scalar_is_lower != 0); }

fn before_swaps(row: i32) -> i32 {
    var source = row;
    for (var k = u.scalar_depth * u.scalar_swaps - 1; k >= 0; k--) {
        source = select(select(source, u.scalar_start + k, source == pivots[k]), pivots[k], source == u.scalar_start + k);
    }
    return source;
}

fn work(group: i32, thread: i32) {
    select_matrix(quotient(group, u.scalar_groups));
    let turn = thread & 31;
    let team = thread >> 5u;
    let row = row_of(min(turn, u.scalar_depth - 1));
    let number = 4 * modulo(group, u.scalar_groups) + team;
    let is_real: bool = turn < u.scalar_depth && number < u.scalar_width;
    let is_left: bool = u.scalar_swaps != 0 && number < u.scalar_start;
    let column = u.scalar_first_column + number + select(u.scalar_swaps * u.scalar_depth, 0, is_left);

    #for n in range(8)
    let entry${n}: f32 = at(row, row_of(min(team + ${4 * n}, u.scalar_depth - 1)));
    #end
    if (team == 0) { pivots[turn] = select(row, i32(at(row, u.columns - 1)), u.scalar_swaps != 0); }
    #for n in range(8)
    triangle[thread + ${128 * n}] = entry${n};
    #end
    workgroupBarrier();

    let displaced = clamp(pivots[turn], 0, u.rows - 1);
    let goes_down: bool = is_real && displaced >= u.scalar_start + u.scalar_depth;
    var x = 0.0;
    var moved = 0.0;
    if (is_real) { x = at(before_swaps(row), column); }
    if (goes_down) { moved = at(before_swaps(displaced), column); }
    storageBarrier();
    if (goes_down) { put(displaced, column, moved); }

    for (var k = 0; k < u.scalar_depth; k++) {
        if (turn == k && is_real) {
            if (u.scalar_is_unit == 0) { x = over_pivot(x, triangle[33 * k]); }
            solved[thread] = x;
        }
        workgroupBarrier();
        if (turn > k && is_real && !is_left) { x -= triangle[32 * k + turn] * solved[32 * team + k]; }
    }
    if (is_real) { put(row, column, x); }
}
