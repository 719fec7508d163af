// Convolution as a product that is never laid out: (output pixels, patch terms) x (patch terms, filters) a group.
#include fetched.wgsl
#include input_patches.wgsl
#include dense_b.wgsl

fn select_batch(group: i32) -> i32 {
    own_group = group;
    b_start = group * u.depth * u.row_quads;
    return u.depth;
}

fn a_line(pixel: i32) -> vec4i { return patch_origin(pixel); }
fn a_load(line: vec4i, k: i32, stop: i32) -> ${FETCHED} { return patch_quad(line, k, stop); }
fn result_row(pixel: i32) -> i32 { return pixel * u.batches + own_group; }

#include gemm.wgsl
