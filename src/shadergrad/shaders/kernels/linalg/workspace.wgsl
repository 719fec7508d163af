// The workspace is (matrices, columns, rows), so that threads with neighbouring rows read neighbouring words.
#include pivots.wgsl
var<private> origin: i32;

fn select_matrix(matrix: i32) { origin = matrix * u.columns * u.rows; }
fn at(row: i32, column: i32) -> f32 { return w_at(origin + column * u.rows + row); }
#if UNIT == "group"
fn put(row: i32, column: i32, x: f32) { store(origin + column * u.rows + row, x); }
#end
