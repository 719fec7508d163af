// B is a row-major matrix, whose rows are padded to whole quads.
var<private> b_start: i32;
var<private> b_column: i32;

fn b_seek(column: i32) { b_column = b_start + (column >> 2u); }
fn b_load(k: i32) -> ${FETCHED} { return b_${FETCH}(b_column + k * u.row_quads); }
