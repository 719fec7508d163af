// From a block of the matrix, subtracts the panel's columns beside it times the panel's rows above or below it.
// A workgroup takes 64 rows by 32 columns, and a thread 2 by 8. The depth is so short that all is fetched at once.
#include workspace.wgsl
var<workgroup> right: array<vec4f, 256>;

fn term(row: i32, column: i32, k: i32) -> f32 {
    var x = 0.0;
    if (k < u.scalar_depth) { x = at(row, column); }
    return x;
}

fn work(group: i32, thread: i32) {
    let tile = quotient(group, u.scalar_tiles_down);
    let top = u.scalar_first_row + 64 * modulo(group, u.scalar_tiles_down);
    let left = u.scalar_first_column + 32 * modulo(tile, u.scalar_tiles_across);
    if (u.scalar_is_symmetric != 0 && top + 64 <= left) { return; }
    select_matrix(quotient(tile, u.scalar_tiles_across));

    #for n in range(2)
    {
        let column = min(left + (thread >> 3u) + ${16 * n}, u.scalar_stop_column - 1);
        let k = 4 * (thread & 7);
        right[thread + ${128 * n}] = vec4f(${", ".join("term(u.scalar_start + k + %d, column, k + %d)" % (t, t) for t in range(4))});
    }
    let row${n} = top + (thread & 31) + ${32 * n};
    let inside${n} = min(row${n}, u.scalar_stop_row - 1);
    #end
    let own = 8 * (thread >> 5u);
    #for c in range(8)
    let column${c} = min(left + own + ${c}, u.scalar_stop_column - 1);
    let old${c} = vec2f(at(inside0, column${c}), at(inside1, column${c}));
    var sums${c} = vec2f(0.0);
    #end
    workgroupBarrier();
    if (left + own >= u.scalar_stop_column) { return; }

    for (var first = 0; first < u.scalar_depth; first += 16) {
        #for k in range(16)
        let a${k} = vec2f(${", ".join("term(inside%d, u.scalar_start + first + %d, first + %d)" % (n, k, k) for n in range(2))});
        #end
        #for c in range(8)
        #for q in range(4)
        let b${c}_${q}: vec4f = right[8 * own + (first >> 2u) + ${8 * c + q}];
        #for t, lane in enumerate("xyzw")
        sums${c} += a${4 * q + t} * b${c}_${q}.${lane};
        #end
        #end
        #end
    }
    #for c in range(8)
    if (left + own + ${c} < u.scalar_stop_column) {
        if (row0 < u.scalar_stop_row) { put(row0, column${c}, old${c}.x - sums${c}.x); }
        if (row1 < u.scalar_stop_row) { put(row1, column${c}, old${c}.y - sums${c}.y); }
    }
    #end
}
