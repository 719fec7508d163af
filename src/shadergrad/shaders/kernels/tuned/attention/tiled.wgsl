// A workgroup takes its queries through the keys that they see, so the scores never reach memory. It keeps each row's
// running maximum, and rescales its sums whenever that grows. The queries' GRADIENT is such a sum too: of the keys,
// each weighted also by how far its value's product with g lies above the result's.
#include tiles.wgsl

// Each lane is one of a thread's rows. These bring together the eight threads that have those rows.
#for name, combined in [("row_peaks", "max(found, other)"), ("row_totals", "found + other")]
fn ${name}(thread: i32, own: vec4f) -> vec4f {
    weights[thread] = own;
    workgroupBarrier();
    var found: vec4f = weights[partner(thread, 0)];
    #for other in range(1, 8)
    { let other: vec4f = weights[partner(thread, ${other})]; found = ${combined}; }
    #end
    workgroupBarrier();
    return found;
}
#end

fn work(group: i32, thread: i32) {
    #if CAUSAL
    // The last queries see the most keys, so they start first.
    let batch = modulo(group, u.batch);
    let first_own = (u.tiles - 1 - quotient(group, u.batch)) * OWN;
    #else
    let batch = quotient(group, u.tiles);
    let first_own = modulo(group, u.tiles) * OWN;
    #end
    let own_end = min(first_own + OWN, u.queries);
    let x = x_of(thread);
    let y = y_of(thread);
    #for name in VIEWS
    let ${name}_start = ${name}_first(batch);
    #end
    let place = first_place(batch);
    let begin = first_key(place + first_own);
    let end = last_key(place + own_end - 1) + 1;
    #for name, is_first in [("k", not GRADIENT), ("v", GRADIENT)]
    #for n in TILE.turns(name)
    var next_${name}${n}: Fetched_${name}${" = fetch_%s(%s_start, begin, min(end, begin + 32), thread + %d)" % (name, name, n) if is_first else ""};
    #end
    #end
    #include load_own.wgsl
    #if GRADIENT
    var means: vec4f = vec4f(0.0);
    for (var quad = x; quad < ${TILE.quads("v")}; quad += 8) {
        #for r in range(TILE.rows)
        let row${r} = min(first_own + y + ${16 * r}, u.queries - 1);
        means[${r}] += dot(g_quad(((g_start + row${r} * u.g_row) >> 2u) + quad), earlier_quad(((earlier_start + row${r} * u.earlier_row) >> 2u) + quad));
        #end
    }
    means = row_totals(thread, means);
    #end
    var peaks: vec4f = vec4f(-3.4028234e38);
    var totals: vec4f = vec4f(0.0);
    #for r in range(TILE.rows)
    #for e in range(0, TILE.quads(SUMMED), 8)
    var sum${r}_${e}: vec4f = vec4f(0.0);
    #end
    #end

    for (var first = begin; first < end; first += 32) {
        #if GRADIENT
        #for name, coming, start in [("v", "k", "first")]
        #include pass_rows.wgsl
        #end
        workgroupBarrier();
        #for name, dots in [("g", "pulls")]
        #include dots.wgsl
        #end
        workgroupBarrier();
        #end
        #for name, coming, start in [("k", "v", "first + 32" if GRADIENT else "first")]
        #include pass_rows.wgsl
        #end
        workgroupBarrier();
        #for name, dots in [("q", "scores")]
        #include dots.wgsl
        #end
        var larger: vec4f = peaks;
        #for r in range(TILE.rows)
        scores${r} *= ${constant_value("scale", RESULT)};
        #if MASKED
        let mask_row${r} = mask_start + min(first_own + y + ${16 * r}, u.queries - 1) * u.mask_row;
        scores${r} += vec4f(${", ".join("mask_at(mask_row%d + min(first + x + %d, u.keys - 1) * u.mask_column)" % (r, 8 * j) for j in range(4))});
        #end
        #for j, lane in enumerate("xyzw")
        scores${r}.${lane} = select(negative_f(infinity()), scores${r}.${lane}, sees(place + first_own + y + ${16 * r}, first + x + ${8 * j}));
        #end
        larger[${r}] = max(peaks[${r}], max(max(scores${r}.x, scores${r}.y), max(scores${r}.z, scores${r}.w)));
        #end
        larger = row_peaks(thread, larger);
        #for name, coming, start in [("v", "k", "first + 32")] * (not GRADIENT)
        #include pass_rows.wgsl
        #end
        #for r in range(TILE.rows)
        {
            let shrink: f32 = exp(peaks[${r}] - larger[${r}]);
            let own: vec4f = exp(scores${r} - vec4f(larger[${r}]));
            weights[thread + ${THREADS * r}] = own${" * (pulls%d - vec4f(means[%d]))" % (r, r) if GRADIENT else ""};
            totals[${r}] = totals[${r}] * shrink + (own.x + own.y) + (own.z + own.w);
            #for e in range(0, TILE.quads(SUMMED), 8)
            sum${r}_${e} *= shrink;
            #end
        }
        #end
        peaks = larger;
        workgroupBarrier();
        #for name, sums in [(SUMMED, "sum")]
        #include sums.wgsl
        #end
        workgroupBarrier();
    }

    totals = row_totals(thread, totals);
    #for r in range(TILE.rows)
    if (first_own + y + ${16 * r} < u.queries) {
        let factor: f32 = reciprocal_total(totals[${r}]);
        let row = (result_start + (first_own + y + ${16 * r}) * u.result_row) >> 2u;
        #for e in range(0, TILE.quads(SUMMED), 8)
        if (x + ${e} < ${TILE.quads(SUMMED)}) {
            store_quad(row + x + ${e}, finish_quad(row + x + ${e}, sum${r}_${e} * (factor${" * " + constant_value("scale", RESULT) if GRADIENT else ""})));
        }
        #end
        #if GRADIENT
        if (x == 0) { store_quad(row + ${TILE.quads("k")}, vec4f(peaks[${r}], factor, means[${r}], 0.0)); }
        #end
    }
    #end
}
