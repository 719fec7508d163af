// Each subgroup keeps M rows of the two OWNED tensors in matrices, and the rows of the other two pass by, ROUND at a
// time. Two products give the scores, and the pulls, which are the gradients of the weights. They go through the
// subgroup's scratch memory, where a TEAM of threads takes a row, eight columns each, and leaves the next products'
// factors. The queries' launch finds each row's maximum and total on its way, and notes them for the keys'.
#include matrices.wgsl
#include ../attention/batches.wgsl
const ROUND = ${TILE.keys};
const TEAM = ROUND / 8;
const SCORE_LINE = ${TILE.score_line};
const WEIGHT_LINE = TEAM | 1;
#for name, start in zip(PASSING, [0, TILE.keys * TILE.line("k")])
const START_${name} = ${start};
#end
const NOTES = ${TILE.keys * (TILE.line("k") + TILE.line("v"))};
var<workgroup> tile: array<vec4u, ${TILE.shared_bytes // 16}>;

#include attention_fetch.wgsl

fn work(group: i32, local_index: i32) {
    let thread = subgroupId() * ${TILE.subgroup_size} + subgroupInvocationId();
    #if CAUSAL
    // The first keys and the last queries have the most work, so they start first.
    let batch = modulo(group, u.batch);
    let first_own = ${"quotient(group, u.batch)" if OF_KEYS else "(u.tiles - 1 - quotient(group, u.batch))"} * ${TILE.queries};
    #else
    let batch = quotient(group, u.tiles);
    let first_own = modulo(group, u.tiles) * ${TILE.queries};
    #end
    let own_end = min(first_own + ${TILE.queries}, u.${"keys" if OF_KEYS else "queries"});
    let place = first_place(batch);
    #if OF_KEYS
    let begin = ${"max(first_own - place, 0)" if CAUSAL else 0};
    let end = ${"min(own_end - 1 - place + u.window, u.queries)" if CAUSAL else "u.queries"};
    #else
    let begin = first_key(place + first_own);
    let end = last_key(place + own_end - 1) + 1;
    #end
    #for name in VIEWS
    let ${name}_start = ${name}_first(batch);
    #end
    let member = modulo(subgroupInvocationId(), TEAM);
    let team = quotient(subgroupInvocationId(), TEAM);
    let own = first_own + subgroupId() * M + team;
    let scores_at = NOTES + ROUND + subgroupId() * 2 * M * SCORE_LINE;
    let pulls_at = scores_at + M * SCORE_LINE;

    #for name in PASSING
    #for n in range(0, TILE.keys * TILE.octets(name), THREADS)
    var next_${name}${n}: vec4u = fetch_${name}(${name}_start, begin, end, thread + ${n});
    #end
    #end
    #for name in OWNED
    #for n in range(0, TILE.queries * TILE.octets(name), THREADS)
    let loaded_${name}${n}: vec4u = fetch_${name}(${name}_start, first_own, own_end, thread + ${n});
    #end
    #end
    #for name, octets, line in [(name, TILE.octets(name), TILE.line(name)) for name in OWNED]
    #for n in range(0, TILE.queries * octets, THREADS)
    if (thread + ${n} < ${TILE.queries * octets}) { tile[quotient(thread + ${n}, ${octets}) * ${line} + modulo(thread + ${n}, ${octets})] = loaded_${name}${n}; }
    #end
    workgroupBarrier();
    #for d in range(0, octets, SHAPE.k // 8)
    let own_${name}${d}: Left = matrixLoad<Left>(&tile, subgroupId() * M * ${line} + ${d}, ${line});
    #end
    workgroupBarrier();
    #end
    #for name in OWNED if OF_KEYS else "q"
    #for e in range(0, TILE.octets(name), SHAPE.n // 8)
    var sum_${name}${e}: Sum = Sum();
    #end
    #end
    #for r in TILE.team_rows if not OF_KEYS else []
    var peak${r}: f32 = -3.4028234e38;
    var total${r}: f32 = 0.0;
    var mean${r}: f32 = 0.0;
    for (var quad = member; quad < ${TILE.value_width // 4}; quad += TEAM) {
        let row = min(own + ${r}, u.queries - 1);
        mean${r} += dot(g_quad(((g_start + row * u.g_row) >> 2u) + quad), earlier_quad(((earlier_start + row * u.earlier_row) >> 2u) + quad));
    }
    #for distance in TILE.team_distances
    mean${r} += subgroupShuffleXor(mean${r}, ${distance});
    #end
    #end
    #if OF_KEYS
    let notes_start = (earlier_start >> 2u) + ${TILE.key_width // 4};
    var next_notes: vec4f = earlier_quad(notes_start + min(begin + modulo(thread, ROUND), u.queries - 1) * (u.earlier_row >> 2u));
    #end

    for (var first = begin; first < end; first += ROUND) {
        #for name, octets in [(name, TILE.octets(name)) for name in PASSING]
        #for n in range(0, TILE.keys * octets, THREADS)
        if (thread + ${n} < ${TILE.keys * octets}) {
            tile[START_${name} + quotient(thread + ${n}, ${octets}) * ${TILE.line(name)} + modulo(thread + ${n}, ${octets})] = next_${name}${n};
        }
        next_${name}${n} = fetch_${name}(${name}_start, first + ROUND, end, thread + ${n});
        #end
        #end
        #if OF_KEYS
        if (thread < ROUND) {
            tile[NOTES + (thread & 7) * TEAM + (thread >> 3u)] = bitcast<vec4u>(next_notes);
            next_notes = earlier_quad(notes_start + min(first + ROUND + thread, u.queries - 1) * (u.earlier_row >> 2u));
        }
        #end
        workgroupBarrier();
        for (var n = 0; n < ROUND / N; n++) {
            #for product, left, right in zip(["scores", "pulls"], OWNED, PASSING)
            var ${product}: Sum = Sum();
            #for d in range(0, TILE.octets(left), SHAPE.k // 8)
            ${product} = matrixMultiplyAdd(own_${left}${d}, matrixLoadColumns<Right>(&tile, START_${right} + n * N * ${TILE.line(right)} + ${d}, ${TILE.line(right)}), ${product});
            #end
            matrixStore(&tile, ${product}_at + n * (N / 4), SCORE_LINE, ${product});
            #end
        }
        subgroupBarrier();
        #for h in range(2)
        #for lane in range(4)
        let other${h}_${lane} = first + 8 * member + ${4 * h + lane};
        #if OF_KEYS
        let notes${h}_${lane}: vec4f = bitcast<vec4f>(tile[NOTES + ${4 * h + lane} * TEAM + member]);
        #end
        #end
        #for name, part in [("peaks", "x"), ("factors", "y"), ("means", "z")] * OF_KEYS
        let ${name}${h}: vec4f = vec4f(${", ".join("notes%d_%d.%s" % (h, lane, part) for lane in range(4))});
        #end
        #for r in TILE.team_rows
        #for pairs in [[("other%d_%d" % (h, lane), "own + %d" % r)[:: 1 if OF_KEYS else -1] for lane in range(4)]]
        let seen${r}_${h}: vec4b = vec4b(${", ".join("%s < u.queries && sees(place + %s, %s)" % (query, query, key) for query, key in pairs)});
        var scores${r}_${h}: vec4f = bitcast<vec4f>(tile[scores_at + (team + ${r}) * SCORE_LINE + 2 * member + ${h}]) * ${constant_value("scale", RESULT)};
        let pulls${r}_${h}: vec4f = bitcast<vec4f>(tile[pulls_at + (team + ${r}) * SCORE_LINE + 2 * member + ${h}]);
        #if MASKED
        scores${r}_${h} += vec4f(${", ".join("mask_at(mask_start + min(%s, u.queries - 1) * u.mask_row + min(%s, u.keys - 1) * u.mask_column)" % pair for pair in pairs)});
        #end
        #end
        #end
        #end
        subgroupBarrier();
        #for r in TILE.team_rows
        {
            #if OF_KEYS
            #for h in range(2)
            let weights${h}: vec4f = select(vec4f(0.0), exp(min(scores${r}_${h} - peaks${h}, vec4f(0.0))) * factors${h}, seen${r}_${h});
            let slopes${h}: vec4f = select(vec4f(0.0), weights${h} * (pulls${r}_${h} - means${h}), seen${r}_${h});
            #end
            tile[pulls_at + (team + ${r}) * WEIGHT_LINE + member] = vec4u(pack_${SHAPE.operands}(weights0), pack_${SHAPE.operands}(weights1));
            #else
            #for h in range(2)
            scores${r}_${h} = select(vec4f(negative_f(infinity())), scores${r}_${h}, seen${r}_${h});
            #end
            let larger: vec4f = max(scores${r}_0, scores${r}_1);
            var peak: f32 = max(peak${r}, max(max(larger.x, larger.y), max(larger.z, larger.w)));
            #for distance in TILE.team_distances
            peak = max(peak, subgroupShuffleXor(peak, ${distance}));
            #end
            let shrink: f32 = exp(peak${r} - peak);
            #for h in range(2)
            let weights${h}: vec4f = exp(scores${r}_${h} - vec4f(peak));
            let slopes${h}: vec4f = weights${h} * (pulls${r}_${h} - vec4f(mean${r}));
            #end
            let both: vec4f = weights0 + weights1;
            peak${r} = peak;
            total${r} = total${r} * shrink + (both.x + both.y) + (both.z + both.w);
            if (member < N / 4) { tile[pulls_at + (team + ${r}) * (N / 4) + member] = vec4u(bitcast<u32>(shrink)); }
            #end
            tile[scores_at + (team + ${r}) * WEIGHT_LINE + member] = vec4u(pack_${SHAPE.operands}(slopes0), pack_${SHAPE.operands}(slopes1));
        }
        #end
        subgroupBarrier();
        #if not OF_KEYS
        let shrinks: Sum = matrixLoad<Sum>(&tile, pulls_at, N / 4);
        #for e in range(0, TILE.octets("q"), SHAPE.n // 8)
        sum_q${e} = sum_q${e} * shrinks;
        #end
        #end
        for (var n = 0; n < ROUND / K; n++) {
            #for name, right, at in zip(OWNED, PASSING, ["scores_at"] + ["pulls_at"] * OF_KEYS)
            let left_${name}: Left = matrixLoad<Left>(&tile, ${at} + n * (K / 8), WEIGHT_LINE);
            #for e in range(0, TILE.octets(name), SHAPE.n // 8)
            sum_${name}${e} = matrixMultiplyAdd(left_${name}, matrixLoad<Right>(&tile, START_${right} + n * K * ${TILE.line(right)} + ${e}, ${TILE.line(right)}), sum_${name}${e});
            #end
            #end
        }
        workgroupBarrier();
    }

    #for r in TILE.team_rows
    let row${r} = (result_start + (own + ${r}) * u.result_row) >> 2u;
    #if OF_KEYS
    let factor${r}: f32 = 1.0;
    #else
    #for distance in TILE.team_distances
    total${r} += subgroupShuffleXor(total${r}, ${distance});
    #end
    let factor${r}: f32 = reciprocal_total(total${r});
    if (member == 0 && own + ${r} < own_end) { store_quad(row${r} + ${TILE.key_width // 4}, vec4f(peak${r}, factor${r}, mean${r}, 0.0)); }
    #end
    #end
    // The sums leave through the scratch memory, ROUND columns at a time.
    #for name, skipped, scale in [(OWNED[0], 0, constant_value("scale", RESULT))] + [("v", TILE.key_width, "1.0")] * OF_KEYS
    #for column in range(0, TILE.width(name), TILE.keys)
    subgroupBarrier();
    #for e in range(column // 8, min((column + TILE.keys) // 8, TILE.octets(name)), SHAPE.n // 8)
    matrixStore(&tile, scores_at + ${2 * e - column // 4}, SCORE_LINE, sum_${name}${e});
    #end
    subgroupBarrier();
    #for r in TILE.team_rows
    for (var quad = member; quad < ${min(TILE.keys, TILE.width(name) - column) // 4} && own + ${r} < own_end; quad += TEAM) {
        store_quad(row${r} + ${(skipped + column) // 4} + quad, bitcast<vec4f>(tile[scores_at + (team + ${r}) * SCORE_LINE + quad]) * (factor${r} * ${scale}));
    }
    #end
    #end
    #end
}
