// Each row is standardised, or divided by its root mean square, by a team of `u.team` threads. A thread keeps its
// first KEPT elements in registers, so a row of up to KEPT * THREADS is read only once. With BACKWARD, the result is
// the row's gradient, from `g`, that of the standardised row.
const KEPT = ${KEPT};

#include ../generic/row_moments.wgsl

var<workgroup> totals: array<vec2f, ${THREADS}>;

#for function, combined in [("team_sums", "mine + other"), ("team_sum_and_max", "vec2f(mine.x + other.x, max(mine.y, other.y))")]
fn ${function}(own: vec2f, thread: i32) -> vec2f {
    let member = thread & (u.team - 1);
    var mine: vec2f = own;
    workgroupBarrier();
    totals[thread] = mine;
    for (var apart = u.team >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            let other: vec2f = totals[thread + apart];
            mine = ${combined};
            totals[thread] = mine;
        }
    }
    workgroupBarrier();
    return totals[thread - member];
}
#end

fn with_value(rough: vec2f, x: f32, share: f32) -> vec2f {
    return vec2f(rough.x + as_rounded(x * share), max(rough.y, abs(x)));
}

fn work(group: i32, thread: i32) {
    let row = group * quotient(${THREADS}, u.team) + quotient(thread, u.team);
    let first = row * u.length + (thread & (u.team - 1));
    let stop = select(0, (row + 1) * u.length, row < u.rows);
    let rest = first + KEPT * u.team;

    #for k in range(KEPT)
    var kept${k}: f32 = 0.0;
    #if not IN_QUADS
    if (first + ${k} * u.team < stop) { kept${k} = x_at(first + ${k} * u.team); }
    #end
    #end
    #include kept_quads.wgsl
    let share: f32 = 1.0 / f32(u.length);
    var rough: vec2f = vec2f(0.0);
    #for k in range(KEPT)
    rough = with_value(rough, kept${k}, share);
    #end
    for (var i = rest; i < stop; i += u.team) { rough = with_value(rough, x_at(i), share); }
    rough = team_sum_and_max(rough, thread);
    let scale: f32 = row_scale(rough.y);

    var sums: vec2f = vec2f(0.0);
    #for k in range(KEPT)
    kept${k} = deviation(kept${k}, rough.x, scale);
    if (${"is_kept%d" % (k // 4) if IN_QUADS else "first + %d * u.team < stop" % k}) { sums += vec2f(kept${k}, kept${k} * kept${k}); }
    #end
    for (var i = rest; i < stop; i += u.team) {
        let x: f32 = deviation(x_at(i), rough.x, scale);
        sums += vec2f(x, x * x);
    }
    sums = team_sums(sums, thread);
    let adjustment: vec2f = offset_and_factor(sums, scale);

    #if BACKWARD
    #include standardize_backprop.wgsl
    #elif IN_QUADS
    #for n in range(KEPT // 4)
    if (is_kept${n}) {
        let centred: vec4f = vec4f(${", ".join("as_rounded(kept%d - adjustment.x)" % (4 * n + lane) for lane in range(4))});
        store_quad(q${n}, finish_quad(q${n}, centred * adjustment.y));
    }
    #end
    for (var q = q0 + ${KEPT // 4} * u.team; 4 * q < stop; q += u.team) {
        let lanes: vec4f = x_quad(q);
        let centred: vec4f = vec4f(${", ".join("as_rounded(deviation(lanes.%s, rough.x, scale) - adjustment.x)" % lane for lane in "xyzw")});
        store_quad(q, finish_quad(q, centred * adjustment.y));
    }
    #else
    // Outside the branches, the epilogue's loads are all under way together.
    #for k in range(KEPT)
    let result${k}: ${OUT} = finish(max(min(first + ${k} * u.team, stop - 1), 0), as_rounded(kept${k} - adjustment.x) * adjustment.y);
    #end
    #for k in range(KEPT)
    if (first + ${k} * u.team < stop) { store(first + ${k} * u.team, result${k}); }
    #end
    for (var i = rest; i < stop; i += u.team) {
        store(i, finish(i, as_rounded(deviation(x_at(i), rough.x, scale) - adjustment.x) * adjustment.y));
    }
    #end
}
