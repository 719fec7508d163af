#include fetched.wgsl
#include dense_a.wgsl
#include dense_b.wgsl

var<private> own_batch: i32;

fn select_batch(batch: i32) -> i32 {
    own_batch = batch;
    a_start = batch * u.a_batch_stride;
    b_start = batch * u.b_batch_quads;
    return u.depth;
}

fn result_row(row: i32) -> i32 { return own_batch * u.result_batch_stride + row * u.result_row_stride; }

#include gemm.wgsl
