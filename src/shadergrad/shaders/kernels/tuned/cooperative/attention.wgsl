// Each subgroup takes M queries through the keys, KEYS at a time, so the scores never reach memory. Both products
// run on matrices. The softmax between them goes through the subgroup's scratch memory, where a TEAM of threads takes
// a row, eight keys each. It keeps each row's running maximum, and rescales the sums whenever that grows.
#include matrices.wgsl
#include ../attention/batches.wgsl
const KEYS = ${TILE.keys};
const TEAM = KEYS / 8;
const KEY_LINE = ${TILE.key_line};
const VALUE_LINE = ${TILE.value_line};
const SCORE_LINE = ${TILE.score_line};
const WEIGHT_LINE = TEAM | 1;
const VALUES_START = KEYS * KEY_LINE;
const SCRATCH_START = VALUES_START + KEYS * VALUE_LINE;
// At first the queries. Then keys, values, and for each subgroup its scores, which weights and factors replace.
var<workgroup> tile: array<vec4u, ${TILE.shared_bytes // 16}>;

#include attention_fetch.wgsl

// Keys are shuffled so that a thread's eight scores come as quads TEAM apart, which spares its reads a bank conflict.
fn key_line(key: i32) -> i32 { return (key >> 3u) * 4 + (key & 3) + (key & 4) * TEAM; }

#if MASKED
fn mask_lanes(start: i32, key: i32) -> vec4f {
    return vec4f(${", ".join("mask_at(start + min(key + %d, u.keys - 1) * u.mask_column)" % lane for lane in range(4))});
}
#end

fn only_seen(scores: vec4f, place: i32, key: i32) -> vec4f {
    return vec4f(${", ".join("select(negative_f(infinity()), scores[%d], sees(place, key + %d))" % (lane, lane) for lane in range(4))});
}

fn work(group: i32, local_index: i32) {
    let thread = subgroupId() * ${TILE.subgroup_size} + subgroupInvocationId();
    #if CAUSAL
    // The last queries see the most keys, so they start first.
    let batch = modulo(group, u.batch);
    let first_query = (u.tiles - 1 - quotient(group, u.batch)) * ${TILE.queries};
    #else
    let batch = quotient(group, u.tiles);
    let first_query = modulo(group, u.tiles) * ${TILE.queries};
    #end
    let place = first_place(batch);
    let begin = first_key(place + first_query);
    let end = last_key(place + min(first_query + ${TILE.queries}, u.queries) - 1) + 1;
    #for name in VIEWS
    let first_${name}_at = ${name}_first(batch);
    #end
    let member = modulo(subgroupInvocationId(), TEAM);
    let team = quotient(subgroupInvocationId(), TEAM);
    let own_query = first_query + subgroupId() * M + team;
    let scratch = SCRATCH_START + subgroupId() * M * SCORE_LINE;
    let factors = scratch + M * WEIGHT_LINE;

    #for name, octets in [("k", TILE.key_octets), ("v", TILE.value_octets)]
    #for n in range(0, TILE.keys * octets, THREADS)
    var next_${name}${n}: vec4u = fetch_${name}(first_${name}_at, begin, end, thread + ${n});
    #end
    #end
    #for n in range(0, TILE.queries * TILE.key_octets, THREADS)
    let own_q${n}: vec4u = fetch_q(first_q_at, first_query, u.queries, thread + ${n});
    #end
    #for n in range(0, TILE.queries * TILE.key_octets, THREADS)
    if (thread + ${n} < ${TILE.queries * TILE.key_octets}) {
        tile[quotient(thread + ${n}, ${TILE.key_octets}) * KEY_LINE + modulo(thread + ${n}, ${TILE.key_octets})] = own_q${n};
    }
    #end
    workgroupBarrier();
    #for d in range(TILE.key_steps)
    let query${d}: Left = matrixLoad<Left>(&tile, subgroupId() * M * KEY_LINE + ${d} * K / 8, KEY_LINE);
    #end
    #for r in TILE.team_rows
    var peak${r}: f32 = -3.4028234e38;
    var total${r}: f32 = 0.0;
    #end
    #for e in range(TILE.value_matrices)
    var sum${e}: Sum = Sum();
    #end

    for (var first = begin; first < end; first += KEYS) {
        workgroupBarrier();
        #for name, octets, line in [("k", TILE.key_octets, "key_line(row) * KEY_LINE"), ("v", TILE.value_octets, "VALUES_START + row * VALUE_LINE")]
        #for n in range(0, TILE.keys * octets, THREADS)
        if (thread + ${n} < ${TILE.keys * octets}) {
            let row = quotient(thread + ${n}, ${octets});
            tile[${line} + modulo(thread + ${n}, ${octets})] = next_${name}${n};
        }
        #end
        #end
        workgroupBarrier();
        #for name, octets in [("k", TILE.key_octets), ("v", TILE.value_octets)]
        #for n in range(0, TILE.keys * octets, THREADS)
        next_${name}${n} = fetch_${name}(first_${name}_at, first + KEYS, end, thread + ${n});
        #end
        #end
        let key = first + 8 * member;
        #if MASKED
        #for r in TILE.team_rows
        let mask_row${r} = first_mask_at + min(own_query + ${r}, u.queries - 1) * u.mask_row;
        var mask_low${r}: vec4f = vec4f(0.0);
        var mask_high${r}: vec4f = vec4f(0.0);
        #end
        if (u.mask_in_quads != 0) {
            #for r in TILE.team_rows
            mask_low${r} = mask_quad((mask_row${r} + min(key, u.keys - 1)) >> 2u);
            mask_high${r} = mask_quad((mask_row${r} + min(key + 4, u.keys - 1)) >> 2u);
            #end
        } else {
            #for r in TILE.team_rows
            mask_low${r} = mask_lanes(mask_row${r}, key);
            mask_high${r} = mask_lanes(mask_row${r}, key + 4);
            #end
        }
        #end

        for (var n = 0; n < KEYS / N; n++) {
            var scores: Sum = Sum();
            #for d in range(TILE.key_steps)
            scores = matrixMultiplyAdd(query${d}, matrixLoadColumns<Right>(&tile, n * N * KEY_LINE + ${d} * K / 8, KEY_LINE), scores);
            #end
            matrixStore(&tile, scratch + n * (N / 4), SCORE_LINE, scores);
        }
        subgroupBarrier();
        #for r in TILE.team_rows
        #for half, quad in [("low", 0), ("high", 1)]
        var ${half}${r}: vec4f = bitcast<vec4f>(tile[scratch + (team + ${r}) * SCORE_LINE + ${quad} * TEAM + member]);
        ${half}${r} = ${half}${r} * ${constant_value("scale", RESULT)}${" + mask_%s%d" % (half, r) if MASKED else ""};
        ${half}${r} = only_seen(${half}${r}, place + own_query + ${r}, key + ${4 * quad});
        #end
        #end
        subgroupBarrier();
        #for r in TILE.team_rows
        {
            let larger: vec4f = max(low${r}, high${r});
            var peak: f32 = max(peak${r}, max(max(larger.x, larger.y), max(larger.z, larger.w)));
            #for distance in TILE.team_distances
            peak = max(peak, subgroupShuffleXor(peak, ${distance}));
            #end
            let shrink: f32 = exp(peak${r} - peak);
            let low: vec4f = exp(low${r} - vec4f(peak));
            let high: vec4f = exp(high${r} - vec4f(peak));
            let both: vec4f = low + high;
            peak${r} = peak;
            total${r} = total${r} * shrink + (both.x + both.y) + (both.z + both.w);
            tile[scratch + (team + ${r}) * WEIGHT_LINE + member] = vec4u(pack_${SHAPE.operands}(low), pack_${SHAPE.operands}(high));
            if (member < N / 4) { tile[factors + (team + ${r}) * (N / 4) + member] = vec4u(bitcast<u32>(shrink)); }
        }
        #end
        subgroupBarrier();
        let shrinks: Sum = matrixLoad<Sum>(&tile, factors, N / 4);
        #for e in range(TILE.value_matrices)
        sum${e} = sum${e} * shrinks;
        #end
        for (var n = 0; n < KEYS / K; n++) {
            let weights: Left = matrixLoad<Left>(&tile, scratch + n * (K / 8), WEIGHT_LINE);
            #for e in range(TILE.value_matrices)
            sum${e} = matrixMultiplyAdd(weights, matrixLoad<Right>(&tile, VALUES_START + n * K * VALUE_LINE + ${e} * N / 8, VALUE_LINE), sum${e});
            #end
        }
    }

    #for r in TILE.team_rows
    #for distance in TILE.team_distances
    total${r} += subgroupShuffleXor(total${r}, ${distance});
    #end
    #end
    #if CAUSAL
    workgroupBarrier();  // without any round, the queries may still be read
    #end
    // The results leave through the scratch memory, KEYS columns at a time.
    #for column in range(0, TILE.value_width, TILE.keys)
    subgroupBarrier();
    #for e in range(column // SHAPE.n, min((column + TILE.keys) // SHAPE.n, TILE.value_matrices))
    matrixStore(&tile, scratch + ${(e * SHAPE.n - column) // 4}, SCORE_LINE, sum${e});
    #end
    subgroupBarrier();
    #for r in TILE.team_rows
    for (var quad = member; quad < ${min(TILE.keys, TILE.value_width - column) // 4} && own_query + ${r} < u.queries; quad += TEAM) {
        let at = ((first_result_at + (own_query + ${r}) * u.result_row + ${column}) >> 2u) + quad;
        store_quad(at, finish_quad(at, bitcast<vec4f>(tile[scratch + (team + ${r}) * SCORE_LINE + quad]) * reciprocal_total(total${r})));
    }
    #end
    #end
}
