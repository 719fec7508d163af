#include fetched.wgsl
#include dense_a.wgsl
#if COOPERATIVE
#include ../generic/packed_runs.wgsl
#else
#include ../generic/packed_weights.wgsl
#end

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
// A run of one group's codes is fetched as it is, and becomes halves only on its way into shared memory.
struct ColumnRun { codes: b_Run, fields: b_Fields }

fn b_run_load(column: i32, k: i32, stop: i32) -> ColumnRun {
    let line = min(column, u.columns - 1);
    let at = min(k, stop - ${RUN});
    return ColumnRun(b_run(line, at), b_fields(line, at));
}

#for at in range(0, RUN, 8)
fn b_halves${at}(run: ColumnRun, column: i32, k: i32, stop: i32) -> vec4u {
    let group: vec3f = select(vec3f(0.0), b_group(run.fields, min(column, u.columns - 1), k), k < stop);
    let low: vec2u = pack_${HALF}(b_values(b_lifted${at}(run.codes, k), group));
    let high: vec2u = pack_${HALF}(b_values(b_lifted${at + 4}(run.codes, k), group));
    return ${"select(vec4u(0u), vec4u(low, high), k < stop)" if WEIGHTS[0][1].has_levels else "vec4u(low, high)"};  // a level may be infinite
}
#end
#elif COOPERATIVE
alias ColumnRun = vec4u;

fn b_run_load(column: i32, k: i32, stop: i32) -> ColumnRun { return b_column_load(column, k, stop); }
fn b_halves0(run: ColumnRun, column: i32, k: i32, stop: i32) -> vec4u { return run; }
#elif WEIGHTS[0][1]
fn b_terms_at(line: i32, k: i32) -> vec4f { return b_terms(line, k, k); }
#end

fn select_batch(batch: i32) -> i32 { return u.depth; }
fn result_row(row: i32) -> i32 { return row; }

#include gemm.wgsl
