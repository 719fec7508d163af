// A batch of (rows, depth) x (depth, columns) products. The including file says where the operands come from:
//   select_batch(batch) -> i32   prepares for one product of the batch, and gives its depth
//   a_line(row) -> vec4i         whatever `a_load` needs to know of a row
//   a_load(line, k, stop)        A[row, k .. k + 3], with zeros from `stop` on
//   a_rows_load(row, k)          with A_TRANSPOSED, in their place: A[row .. row + 3, k]. Only in gemm_workgroup.wgsl.
//   b_seek(column), b_load(k)    B[k, column .. column + 3]; lanes past the last column may hold anything
//   b_column_load(column, k, stop)   with BY_COLUMNS, in their place: B[k .. k + 3, column], with zeros from `stop` on
//   result_row(row) -> i32       the row's place among all rows of the result, or -1
// The loads give terms as fetched.wgsl describes. With ZEROED_LATER, a quad that lies wholly past `stop` may hold
// anything, so its load needs no branch.
// The depth may be split into parts, each of which writes its own copy of the result.
#if UNIT == "block"
#include gemm_direct.wgsl
#elif COOPERATIVE
#include cooperative/product.wgsl
#else
#include gemm_workgroup.wgsl
#end
