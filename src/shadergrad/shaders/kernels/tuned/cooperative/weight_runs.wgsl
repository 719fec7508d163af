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

// The four values from k + `at` on. Past the end they are zeros, but for a table's levels, which may be infinite.
#for at in range(0, RUN, 4)
fn ${w}_values${at}(run: ${w}_Run, k: i32, group: vec3f, is_inside: bool) -> vec4f {
    #if form.lift and not form.has_huge_scales and len(form.planes) == 1 and form.bits * RUN >= 32
    // Unpacking bounds this kernel. So the codes of a byte share a shift to the top of a float's fraction, where each
    // gets the exponent that makes it whole, and the offset takes off what that adds. It errs by 2^-15 of a scale.
    let scale: f32 = select(0.0, group.y, is_inside);
    let offset: f32 = select(0.0, group.z, is_inside);
    #for lane, first in enumerate(range(at * form.bits, (at + 4) * form.bits, form.bits))
    let code${lane}: u32 = ${placed("run.word0_%d" % (first // 32), first % 32, form.bits, 15 + first % 8)};
    let lifted${lane}: f32 = bitcast<f32>(code${lane} | (${(135 - first % 8) << 23}u | u32(u.scalar_zero)));
    let value${lane}: f32 = fma(lifted${lane}, scale, offset - (group.x + ${float((256 >> first % 8) - form.lift)}) * scale);
    #end
    return vec4f(value0, value1, value2, value3);
    #else
    return ${w}_values(${w}_lifted${at}(run, k), ${"group" if form.has_levels else "select(vec3f(0.0), group, is_inside)"});
    #end
}
#end

#for at in range(0, RUN, 8)
fn ${w}_halves${at}(run: ${w}_Fetched, column: i32, k: i32, stop: i32) -> vec4u {
    let group: vec3f = ${w}_group(run.fields, min(column, u.columns - 1), k);
    let low: vec2u = pack_${HALF}(${w}_values${at}(run.codes, k, group, k < stop));
    let high: vec2u = pack_${HALF}(${w}_values${at + 4}(run.codes, k, group, k < stop));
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
