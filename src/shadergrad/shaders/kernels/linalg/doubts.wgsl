// The doubt of each pivot. A triangle's are exact, so they are either sure or of no use.
#include workspace.wgsl
#if OF != "triangle"
#include doubt_of_pivot.wgsl
#end

fn value(i: i32) -> i32 {
    select_matrix(quotient(i, u.rows));
    let j = modulo(i, u.rows);
    return ${"2 * i32(is_no_pivot(at(j, j)))" if OF == "triangle" else "doubt_of(j, i - j)"};
}
