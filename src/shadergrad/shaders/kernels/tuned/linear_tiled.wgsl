#include fetched.wgsl
#include dense_a.wgsl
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
#elif not COOPERATIVE
fn b_column_load(column: i32, k: i32, stop: i32) -> vec4f {
    var lanes: vec4f = vec4f(0.0);
    if (k < stop) { lanes = b_terms_at(min(column, u.columns - 1), k); }
    return lanes;
}
#end

#if COOPERATIVE and WEIGHTS[0][1]
// Eight codes are fetched as they are, and become halves only on their way into shared memory.
struct Octet { low: vec2u, high: vec2u, fields: b_Fields }

fn b_octet_load(column: i32, k: i32, stop: i32) -> Octet {
    let line = min(column, u.columns - 1);
    let at = min(k, stop - 8);
    return Octet(b_codes(line, at), b_codes(line, at + 4), b_fields(line, at));
}

fn b_halves(octet: Octet, column: i32, k: i32, stop: i32) -> vec4u {
    let group: vec3f = b_group(octet.fields, min(column, u.columns - 1), k);
    let low: vec2u = pack_${HALF}(b_values(b_lifted(octet.low, k), group));
    let high: vec2u = pack_${HALF}(b_values(b_lifted(octet.high, k + 4), group));
    return select(vec4u(0u), vec4u(low, high), k < stop);
}
#elif COOPERATIVE
alias Octet = vec4u;

fn b_octet_load(column: i32, k: i32, stop: i32) -> Octet { return b_column_load(column, k, stop); }
fn b_halves(octet: Octet, column: i32, k: i32, stop: i32) -> vec4u { return octet; }
#elif WEIGHTS[0][1]
fn b_terms_at(line: i32, k: i32) -> vec4f { return b_terms(line, k, k); }
#end

fn select_batch(batch: i32) -> i32 { return u.depth; }
fn result_row(row: i32) -> i32 { return row; }

#include gemm.wgsl
