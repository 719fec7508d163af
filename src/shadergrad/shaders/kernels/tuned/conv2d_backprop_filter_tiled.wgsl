// The filter's gradient: (filters, output pixels) x (output pixels, patch terms) a group.
#include fetched.wgsl
#include dense_a.wgsl
#include input_patches.wgsl

var<private> own_term: i32;

fn select_batch(group: i32) -> i32 {
    own_group = group;
    a_start = group * u.rows * ${1 if A_TRANSPOSED else "u.a_row_stride"};
    return u.depth;
}

fn b_seek(term: i32) { own_term = term; }
fn b_load(pixel: i32) -> ${FETCHED} { return patch_quad(patch_origin(pixel), own_term, u.columns); }
fn result_row(row: i32) -> i32 { return own_group * u.rows + row; }

#include gemm.wgsl
