// Matrices of `u.height` by `u.width`, from column `u.first` on.
#include workspace.wgsl

fn value(i: i32) -> f32 {
    let column = modulo(i, u.width);
    let row = modulo(quotient(i, u.width), u.height);
    select_matrix(quotient(i, u.width * u.height));
    #if PART == "cholesky"
    if (column == row) { return at(row, u.width); }
    return select(0.0, at(column, row), column < row);
    #else
    return select(at(row, u.first + column), 0.0, ${"row > column" if PART == "upper" else "false"});
    #end
}
