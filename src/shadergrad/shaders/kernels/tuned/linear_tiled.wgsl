#include fetched.wgsl
#include dense_a.wgsl
#if COOPERATIVE
#include cooperative/weight_runs.wgsl
#else
#include ../generic/packed_weights.wgsl

#if not BY_COLUMNS
var<private> b_column: i32;

fn b_seek(column: i32) { b_column = column; }
fn b_load(k: i32) -> vec4f { return b_terms_at(k, b_column); }
#elif not WEIGHTS[0][1]
fn b_column_load(column: i32, k: i32, stop: i32) -> ${FETCHED} {
    #if ZEROED_LATER
    return b_${FETCH}((min(column, u.columns - 1) * u.depth + min(k, stop - 4)) >> 2u);
    #else
    var lanes: ${FETCHED} = no_terms();
    if (k < stop) { lanes = b_${FETCH}((min(column, u.columns - 1) * u.depth + k) >> 2u); }
    return lanes;
    #end
}
#else
fn b_column_load(column: i32, k: i32, stop: i32) -> vec4f {
    var lanes: vec4f = vec4f(0.0);
    if (k < stop) { lanes = b_terms_at(min(column, u.columns - 1), k); }
    return lanes;
}
#end

#if WEIGHTS[0][1]
fn b_terms_at(line: i32, k: i32) -> vec4f { return b_terms(line, k, k); }
#end
#end

fn select_batch(batch: i32) -> i32 { return u.depth; }
fn result_row(row: i32) -> i32 { return row; }

#include gemm.wgsl
