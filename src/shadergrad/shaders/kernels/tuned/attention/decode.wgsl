// A workgroup takes a few rows, which are queries of heads that share their keys, through a part of those keys. A TEAM
// of threads loads a key and its value, 16 bytes each, and has four keys in a round. Each team keeps its own running
// maximum and sums, so teams meet only at the end.
#include batches.wgsl
const TEAM = ${PLAN.team};
const TEAMS = ${THREADS // PLAN.team};
const QUADS = ${PLAN.value_width // 4};
// For each row and each of its sources, the sums and then the maximum and the weights' total.
const SOURCES = ${PLAN.sources};
var<workgroup> meeting: array<vec4f, ${PLAN.shared_bytes // 16}>;
alias Fetched = ${"vec4u" if PLAN.parts == 2 else "vec2u" if HALF else "vec4f"};

#for name in "kv"
fn fetch_${name}(start: i32, key: i32) -> Fetched {
    return ${name}_${"octet" if PLAN.parts == 2 else "element" if HALF else "quad"}((start + key * u.${name}_row) >> ${1 + PLAN.parts}u);
}
#end
#for p in range(PLAN.parts)
fn part${p}(loaded: Fetched) -> vec4f { return ${"unpack_%s(loaded.%s)" % (HALF, ["xy", "zw"][p]) if HALF else "loaded"}; }
#end

fn work(group: i32, local_index: i32) {
    let thread = ${"subgroupId() * %d + subgroupInvocationId()" % PLAN.subgroup if PLAN.subgroup else "local_index"};
    let member = modulo(thread, TEAM);
    let team = quotient(thread, TEAM);
    let split = ${"modulo(group, u.splits)" if SPLIT else 0};
    let job = ${"quotient(group, u.splits)" if SPLIT else "group"};
    let first_batch = quotient(job, u.chunks) * u.sharing;
    let first_row = modulo(job, u.chunks) * ${PLAN.rows};
    let rows = u.sharing * u.queries;
    // Spare members repeat the last one's columns.
    let column = min(${4 * PLAN.parts} * member, ${PLAN.key_width - 4 * PLAN.parts});
    let k_start = k_first(first_batch) + column;
    let v_start = v_first(first_batch) + min(${4 * PLAN.parts} * member, ${PLAN.value_width - 4 * PLAN.parts});
    let place = first_place(first_batch);
    #for r in range(PLAN.rows)
    let batch${r} = first_batch + quotient(min(first_row + ${r}, rows - 1), u.queries);
    let query${r} = modulo(min(first_row + ${r}, rows - 1), u.queries);
    #for p in range(PLAN.parts)
    let q${r}_${p}: vec4f = q_quad(((q_first(batch${r}) + query${r} * u.q_row + column) >> 2u) + ${p});
    var sum${r}_${p}: vec4f = vec4f(0.0);
    #end
    var peak${r}: f32 = -3.4028234e38;
    var total${r}: f32 = 0.0;
    #end
    var begin = ${"first_key(place)" if WINDOWED else 0};
    var end = last_key(place + u.queries - 1) + 1;
    #if SPLIT
    let span = (quotient(max(end - begin, 1) - 1, u.splits * TEAMS) + 1) * TEAMS;
    begin += split * span;
    end = min(end, begin + span);
    #end
    // Where they can, the first loads don't wait for the position. What they find past the end is dropped.
    #for j in range(4)
    #for name in "kv"
    var next_${name}${j}: Fetched = fetch_${name}(${name}_start, ${"max(min(begin + team + %d * TEAMS, end - 1), 0)" % j if SPLIT or WINDOWED else "min(team + %d * TEAMS, u.keys - 1)" % j});
    #end
    #end

    for (var first = begin; first < end; first += 4 * TEAMS) {
        #for j in range(4)
        let key${j} = first + team + ${j} * TEAMS;
        let k${j}: Fetched = next_k${j};
        let v${j}: Fetched = select(Fetched(), next_v${j}, key${j} < end);
        #end
        if (first + 4 * TEAMS < end) {
            #for j in range(4)
            #for name in "kv"
            next_${name}${j} = fetch_${name}(${name}_start, min(key${j} + 4 * TEAMS, end - 1));
            #end
            #end
        }
        #for r in range(PLAN.rows)
        var scores${r}: vec4f = vec4f(${", ".join(" + ".join("dot(q%d_%d, part%d(k%d))" % (r, p, p, j) for p in range(PLAN.parts)) for j in range(4))});
        #if 4 * PLAN.parts * PLAN.team > PLAN.key_width
        scores${r} = select(vec4f(0.0), scores${r}, ${4 * PLAN.parts} * member < ${PLAN.key_width});
        #end
        #if PLAN.subgroup
        #for bit in range(PLAN.team.bit_length() - 1)
        scores${r} += subgroupShuffleXor(scores${r}, ${1 << bit});
        #end
        #else
        meeting[${r * THREADS} + member * TEAMS + team] = scores${r};
        #end
        #end
        #if not PLAN.subgroup
        workgroupBarrier();
        #for r in range(PLAN.rows)
        scores${r} = ${" + ".join("meeting[%d + team]" % (r * THREADS + other * THREADS // PLAN.team) for other in range(PLAN.key_width // 4 // PLAN.parts))};
        #end
        workgroupBarrier();
        #end
        #for r in range(PLAN.rows)
        {
            var scores: vec4f = scores${r} * ${constant_value("scale", RESULT)};
            #if MASKED
            let mask_row = mask_first(batch${r}) + query${r} * u.mask_row;
            scores += vec4f(${", ".join("mask_at(mask_row + min(key%d, u.keys - 1) * u.mask_column)" % j for j in range(4))});
            #end
            #for j, lane in enumerate("xyzw")
            scores.${lane} = select(negative_f(infinity()), scores.${lane}, key${j} < end && sees(place + query${r}, key${j}));
            #end
            let peak: f32 = max(peak${r}, max(max(scores.x, scores.y), max(scores.z, scores.w)));
            let shrink: f32 = exp(peak${r} - peak);
            let weights: vec4f = exp(scores - vec4f(peak));
            peak${r} = peak;
            total${r} = total${r} * shrink + (weights.x + weights.y) + (weights.z + weights.w);
            #for p in range(PLAN.parts)
            sum${r}_${p} = sum${r}_${p} * shrink${"".join(" + weights.%s * part%d(v%d)" % (lane, p, j) for j, lane in enumerate("xyzw"))};
            #end
        }
        #end
    }

    #for r in range(PLAN.rows)
    {
        var peak: f32 = peak${r};
        #if PLAN.team_distances
        #for distance in PLAN.team_distances
        peak = max(peak, subgroupShuffleXor(peak, ${distance}));
        #end
        #for name in ["total%d" % r] + ["sum%d_%d" % (r, p) for p in range(PLAN.parts)]
        ${name} *= exp(peak${r} - peak);
        #for distance in PLAN.team_distances
        ${name} += subgroupShuffleXor(${name}, ${distance});
        #end
        #end
        #end
        let line = (${r} * SOURCES + quotient(thread, ${THREADS // PLAN.sources})) * (QUADS + 1);
        let lane = modulo(thread, ${THREADS // PLAN.sources});
        if (${PLAN.parts} * lane < QUADS) {
            #for p in range(PLAN.parts)
            meeting[line + ${PLAN.parts} * lane + ${p}] = sum${r}_${p};
            #end
        }
        if (lane == 0) { meeting[line + QUADS] = vec4f(peak, total${r}, 0.0, 0.0); }
    }
    #end
    workgroupBarrier();
    let row = first_row + quotient(thread, QUADS);
    if (thread < ${PLAN.rows} * QUADS && row < rows) {
        let quad = modulo(thread, QUADS);
        let first_line = quotient(thread, QUADS) * SOURCES * (QUADS + 1);
        #include merge_sources.wgsl
        #if SPLIT
        let at = ((first_batch * u.queries + row) * u.splits + split) * (QUADS + 1);
        store_quad(at + quad, sum);
        if (quad == 0) { store_quad(at + QUADS, vec4f(peak, total, 0.0, 0.0)); }
        #else
        let at = ((result_first(first_batch + quotient(row, u.queries)) + modulo(row, u.queries) * u.result_row) >> 2u) + quad;
        store_quad(at, finish_quad(at, sum * reciprocal_total(total)));
        #end
    }
}
