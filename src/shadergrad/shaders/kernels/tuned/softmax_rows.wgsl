// The softmax of each row, by a team of `u.team` threads. A thread keeps its first KEPT elements in registers,
// so a row of up to KEPT * THREADS is read only once.
const KEPT = ${KEPT};

var<workgroup> totals: array<f32, ${THREADS}>;

#for function, combined in [("team_sum", "mine + other"), ("team_max", "max(mine, other)")]
fn ${function}(own: f32, thread: i32) -> f32 {
    let member = thread & (u.team - 1);
    var mine: f32 = own;
    workgroupBarrier();
    totals[thread] = mine;
    for (var apart = u.team >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            let other: f32 = totals[thread + apart];
            mine = ${combined};
            totals[thread] = mine;
        }
    }
    workgroupBarrier();
    return totals[thread - member];
}
#end

// A NaN that `max` drops comes back through the sum of exponentials, on some drivers as infinity.
fn work(group: i32, thread: i32) {
    let row = group * quotient(${THREADS}, u.team) + quotient(thread, u.team);
    let first = row * u.length + (thread & (u.team - 1));
    let stop = select(0, (row + 1) * u.length, row < u.rows);
    let rest = first + KEPT * u.team;

    var peak: f32 = -3.4028234e38;
    #for k in range(KEPT)
    var kept${k}: f32 = peak;
    #if not IN_QUADS
    if (first + ${k} * u.team < stop) { kept${k} = x_at(first + ${k} * u.team); }
    #end
    #end
    #include kept_quads.wgsl
    #for k in range(KEPT)
    peak = max(peak, kept${k});
    #end
    for (var i = rest; i < stop; i += u.team) { peak = max(peak, x_at(i)); }
    peak = team_max(peak, thread);

    var total: f32 = 0.0;
    #for k in range(KEPT)
    kept${k} = exp(kept${k} - peak);
    if (${"is_kept%d" % (k // 4) if IN_QUADS else "first + %d * u.team < stop" % k}) { total += kept${k}; }
    #end
    for (var i = rest; i < stop; i += u.team) { total += exp(x_at(i) - peak); }
    total = team_sum(total, thread);
    let scale: f32 = select(not_a_number(), 1.0 / total, is_finite(total));

    #if IN_QUADS
    #for n in range(KEPT // 4)
    if (is_kept${n}) { store_quad(q${n}, finish_quad(q${n}, vec4f(${", ".join("kept%d" % (4 * n + lane) for lane in range(4))}) * scale)); }
    #end
    for (var q = q0 + ${KEPT // 4} * u.team; 4 * q < stop; q += u.team) {
        store_quad(q, finish_quad(q, exp(x_quad(q) - vec4f(peak)) * scale));
    }
    #else
    #for k in range(KEPT)
    if (first + ${k} * u.team < stop) { store(first + ${k} * u.team, finish(first + ${k} * u.team, kept${k} * scale)); }
    #end
    for (var i = rest; i < stop; i += u.team) { store(i, finish(i, exp(x_at(i) - peak) * scale)); }
    #end
}
