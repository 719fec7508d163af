// A workgroup takes its keys and values through the queries that see them, and sums their gradients. It computes the
// weights again, from what the launch for the queries' gradient noted at the end of each row.
#include tiles.wgsl

fn work(group: i32, thread: i32) {
    #if CAUSAL
    // The first keys are seen by the most queries, so they start first.
    let batch = modulo(group, u.batch);
    let first_own = quotient(group, u.batch) * OWN;
    #else
    let batch = quotient(group, u.tiles);
    let first_own = modulo(group, u.tiles) * OWN;
    #end
    let own_end = min(first_own + OWN, u.keys);
    let x = x_of(thread);
    let y = y_of(thread);
    #for name in VIEWS
    let ${name}_start = ${name}_first(batch);
    #end
    let place = first_place(batch);
    let begin = ${"max(first_own - place, 0)" if CAUSAL else 0};
    let end = ${"min(own_end - 1 - place + u.window, u.queries)" if CAUSAL else "u.queries"};
    #for n in TILE.turns("q")
    var next_q${n}: Fetched_q = fetch_q(q_start, begin, min(end, begin + 32), thread + ${n});
    #end
    #for n in TILE.turns("g")
    var next_g${n}: Fetched_g;
    #end
    #include load_own.wgsl
    #for name in "kv"
    #for r in range(TILE.rows)
    #for e in range(0, TILE.quads(name), 8)
    var sum_${name}${r}_${e}: vec4f = vec4f(0.0);
    #end
    #end
    #end

    for (var first = begin; first < end; first += 32) {
        #for name, coming, start in [("q", "g", "first")]
        #include pass_rows.wgsl
        #end
        #for j in range(4)
        let query${j} = min(first + x + ${8 * j}, u.queries - 1);
        let notes${j}: vec4f = earlier_quad(((earlier_start + query${j} * u.earlier_row) >> 2u) + ${TILE.quads("k")});
        #end
        #for name, lane in [("peaks", "x"), ("factors", "y"), ("means", "z")]
        let ${name}: vec4f = vec4f(notes0.${lane}, notes1.${lane}, notes2.${lane}, notes3.${lane});
        #end
        workgroupBarrier();
        #for name, dots in [("k", "scores")]
        #include dots.wgsl
        #end
        #for r in range(TILE.rows)
        let key${r} = first_own + y + ${16 * r};
        let seen${r}: vec4b = vec4b(${", ".join("first + x + %d < end && sees(place + query%d, key%d)" % (8 * j, j, r) for j in range(4))});
        scores${r} *= ${constant_value("scale", RESULT)};
        #if MASKED
        scores${r} += vec4f(${", ".join("mask_at(mask_start + query%d * u.mask_row + min(key%d, u.keys - 1) * u.mask_column)" % (j, r) for j in range(4))});
        #end
        weights[thread + ${THREADS * r}] = select(vec4f(0.0), exp(min(scores${r} - peaks, vec4f(0.0))) * factors, seen${r});
        #end
        workgroupBarrier();

        #for name, coming, start in [("g", "q", "first")]
        #include pass_rows.wgsl
        #end
        workgroupBarrier();
        #for name, sums in [("g", "sum_v")]
        #include sums.wgsl
        #end
        #for name, dots in [("v", "pulls")]
        #include dots.wgsl
        #end
        workgroupBarrier();

        #for name, coming, start in [("q", "q", "first + 32")]
        #include pass_rows.wgsl
        #end
        #for r in range(TILE.rows)
        weights[thread + ${THREADS * r}] = select(vec4f(0.0), weights[thread + ${THREADS * r}] * (pulls${r} - means), seen${r});
        #end
        workgroupBarrier();
        #for name, sums in [("q", "sum_k")]
        #include sums.wgsl
        #end
        workgroupBarrier();
    }

    #for r in range(TILE.rows)
    if (first_own + y + ${16 * r} < u.keys) {
        let row = (result_start + (first_own + y + ${16 * r}) * u.result_row) >> 2u;
        #for name, skipped, factor in [("k", 0, constant_value("scale", RESULT)), ("v", TILE.quads("k"), "1.0")]
        #for e in range(0, TILE.quads(name), 8)
        if (x + ${e} < ${TILE.quads(name)}) { store_quad(row + x + ${skipped + e}, sum_${name}${r}_${e} * ${factor}); }
        #end
        #end
    }
    #end
}
