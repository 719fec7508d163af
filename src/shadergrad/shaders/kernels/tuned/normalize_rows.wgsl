// Softmax or standardisation of each row, by a team of `u.team` threads. A thread keeps its first KEPT elements in
// registers, so a row of up to KEPT * THREADS is read only once.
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

// The centre is the row's maximum or mean. A NaN that `max` drops comes back through the sum of exponentials.
#if SOFTMAX
fn toward_centre(centre: f32, x: f32) -> f32 { return max(centre, x); }
fn shifted(x: f32, centre: f32) -> f32 { return exp(x - centre); }
fn weight(x: f32) -> f32 { return x; }
#else
fn toward_centre(centre: f32, x: f32) -> f32 { return centre + x; }
fn shifted(x: f32, centre: f32) -> f32 { return x - centre; }
fn weight(x: f32) -> f32 { return x * x; }
#end

fn work(group: i32, thread: i32) {
    let row = group * quotient(${THREADS}, u.team) + quotient(thread, u.team);
    let first = row * u.length + (thread & (u.team - 1));
    let stop = select(0, (row + 1) * u.length, row < u.rows);
    let rest = first + KEPT * u.team;

    var centre: f32 = ${"-3.4028234e38" if SOFTMAX else "0.0"};
    #for k in range(KEPT)
    var kept${k}: f32 = centre;
    if (first + ${k} * u.team < stop) { kept${k} = x_at(first + ${k} * u.team); }
    #end
    #for k in range(KEPT)
    centre = toward_centre(centre, kept${k});
    #end
    for (var i = rest; i < stop; i += u.team) { centre = toward_centre(centre, x_at(i)); }
    centre = ${"team_max(centre, thread)" if SOFTMAX else "divide_f(team_sum(centre, thread), f32(u.length))"};

    var total: f32 = 0.0;
    #for k in range(KEPT)
    kept${k} = shifted(kept${k}, centre);
    if (first + ${k} * u.team < stop) { total += weight(kept${k}); }
    #end
    for (var i = rest; i < stop; i += u.team) { total += weight(shifted(x_at(i), centre)); }
    total = team_sum(total, thread);
    #if SOFTMAX
    let scale: f32 = 1.0 / total;
    #else
    let scale: f32 = inverseSqrt(total / f32(u.length) + ${constant_value("epsilon", RESULT)});
    #end

    #for k in range(KEPT)
    if (first + ${k} * u.team < stop) { store(first + ${k} * u.team, finish(first + ${k} * u.team, kept${k} * scale)); }
    #end
    for (var i = rest; i < stop; i += u.team) { store(i, finish(i, shifted(x_at(i), centre) * scale)); }
}
