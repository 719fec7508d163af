// (outer, length, inner) to (outer, parts, inner). A thread holds a quad: four columns, or with inner == 1 four
// neighbours in a row. Teams of `u.team` threads share an output, `u.width` threads apart, and meet in shared memory.
var<workgroup> totals: array<${T4}, ${THREADS}>;
${VIEW}

fn combine(x: ${T}, y: ${T}) -> ${T} { return ${scalar_call(COMBINE, RESULT, "x", "y")}; }
fn combine_quads(x: ${T4}, y: ${T4}) -> ${T4} {
    return ${T4}(combine(x.x, y.x), combine(x.y, y.y), combine(x.z, y.z), combine(x.w, y.w));
}
fn neutral() -> ${T4} { return ${T4}(${constant_value("neutral", RESULT)}); }

// The quad at index i, of which `count` lanes exist.
fn lanes_at(i: i32, count: i32) -> ${T4} {
    var lanes: ${T4} = neutral();
    #if VIEW
    if (count > 0) {
        let viewed: ${T4} = viewed_lanes(vec4i(i) + min(vec4i(0, 1, 2, 3), vec4i(count - 1)));
        #for step, lane in enumerate("xyzw")
        if (count > ${step}) { lanes.${lane} = viewed.${lane}; }
        #end
    }
    #else
    if (u.aligned != 0) {
        if (count > 0) { lanes = x_quad(i >> 2u); }
    } else {
        #for step, lane in enumerate("xyzw")
        if (count > ${step}) { lanes.${lane} = x_at(i + ${step}); }
        #end
    }
    #end
    return lanes;
}

fn work(group: i32, thread: i32) {
    let member = modulo(quotient(thread, u.width), u.team);
    let column = 4 * (modulo(group, u.tiles_x) * u.width + modulo(thread, u.width));
    let row = quotient(group, u.tiles_x) * quotient(${THREADS}, u.width * u.team) + quotient(thread, u.width * u.team);
    let is_real: bool = row < u.rows && column < u.inner;
    let start = quotient(row, u.parts) * u.length * u.inner + column;
    let first = modulo(row, u.parts) * u.part_length;
    let stop = select(0, min(first + u.part_length, u.length), is_real);
    let per_thread = select(1, 4, u.inner == 1);

    var total: ${T4} = neutral();
    for (var k = first + member * per_thread; k < stop; k += ${TURNS} * u.team * per_thread) {
        #for turn in range(TURNS)
        let k${turn} = k + ${turn} * u.team * per_thread;
        let count${turn} = select(select(0, u.inner - column, k${turn} < stop), stop - k${turn}, u.inner == 1);
        let term${turn}: ${T4} = lanes_at(start + k${turn} * u.inner, count${turn});
        #end
        #if TURNS == 1
        total = combine_quads(total, term0);
        #elif TURNS == 2
        total = combine_quads(total, combine_quads(term0, term1));
        #else
        total = combine_quads(total, combine_quads(combine_quads(term0, term1), combine_quads(term2, term3)));
        #end
    }

    totals[thread] = total;
    for (var apart = u.team >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            total = combine_quads(total, totals[thread + apart * u.width]);
            totals[thread] = total;
        }
    }
    if (member == 0 && is_real) {
        #if IN_QUADS
        let q = (row * u.inner + column) >> 2u;
        store_quad(q, finish_quad(q, total));
        #else
        if (u.inner == 1) { total.x = combine(combine(total.x, total.y), combine(total.z, total.w)); }
        for (var lane = 0; lane < min(4, u.inner - column); lane++) {
            let i = row * u.inner + column + lane;
            store(i, finish(i, ${lane_of(RESULT, "total", "lane")}));
        }
        #end
    }
}
