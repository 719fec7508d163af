// A thread fetches a RUN of one line of weights as it is stored, and makes halves of it on its way into shared memory.
#include ../../generic/packed_runs.wgsl
#for w, form in WEIGHTS
#if form
struct ${w}_Fetched { codes: ${w}_Run, fields: ${w}_Fields }

fn ${w}_fetch(column: i32, k: i32, stop: i32) -> ${w}_Fetched {
    let line = min(column, u.columns - 1);
    let at = min(k, stop - ${RUN});
    return ${w}_Fetched(${w}_run(line, at), ${w}_fields(line, at));
}

#for at in range(0, RUN, 8)
fn ${w}_halves${at}(run: ${w}_Fetched, column: i32, k: i32, stop: i32) -> vec4u {
    let own: vec3f = ${w}_group(run.fields, min(column, u.columns - 1), k);
    // Past the end a scale of zero is enough, but for a table's levels, which may be infinite.
    let group: vec3f = ${"own" if form.has_levels else "select(vec3f(0.0), own, k < stop)"};
    let low: vec2u = pack_${HALF}(${w}_values(${w}_lifted${at}(run.codes, k), group));
    let high: vec2u = pack_${HALF}(${w}_values(${w}_lifted${at + 4}(run.codes, k), group));
    return ${"select(vec4u(0u), vec4u(low, high), k < stop)" if form.has_levels else "vec4u(low, high)"};
}
#end
#else
alias ${w}_Fetched = vec4u;

fn ${w}_fetch(column: i32, k: i32, stop: i32) -> vec4u {
    var halves: vec4u = vec4u(0u);
    if (k < stop) { halves = ${w}_octet((min(column, u.columns - 1) * u.depth + k) >> 3u); }
    return halves;
}

fn ${w}_halves0(run: vec4u, column: i32, k: i32, stop: i32) -> vec4u { return run; }
#end
#end
