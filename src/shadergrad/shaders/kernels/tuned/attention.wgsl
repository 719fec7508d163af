// A workgroup takes 32 queries through the keys, 32 at a time, so the scores never reach memory. It keeps each row's
// running maximum, and rescales its sums whenever that grows. A thread has ROWS rows, from y on, and keys x, x + 8, ...
const KEY_QUADS = ${KEY_QUADS};
const VALUE_QUADS = ${VALUE_QUADS};
// Odd, to avoid bank conflicts.
const QUERY_STRIDE = ${KEY_QUADS | 1};
const STRIDE = ${max(KEY_QUADS, VALUE_QUADS) | 1};
const WEIGHT_STRIDE = 9;

var<workgroup> queries: array<vec4f, 32 * QUERY_STRIDE>;
var<workgroup> rows: array<vec4f, 32 * STRIDE>;  // keys, then values
var<workgroup> weights: array<vec4f, 32 * WEIGHT_STRIDE>;
var<workgroup> partials: array<f32, 32 * 8>;

#include attention_batches.wgsl

#for source, quads in [("k", "KEY_QUADS"), ("v", "VALUE_QUADS")]
fn fetch_${source}(start: i32, first: i32, n: i32) -> ${FETCHED} {
    var loaded: ${FETCHED} = ${"vec2u(0u)" if HALF else "vec4f(0.0)"};
    if (n < min(32, u.keys - first) * ${quads}) {
        loaded = ${source}_${"element" if HALF else "quad"}(((start + (first + quotient(n, ${quads})) * u.${source}_row) >> 2u) + modulo(n, ${quads}));
    }
    return loaded;
}
fn share_${source}(n: i32, loaded: ${FETCHED}) {
    if (n < 32 * ${quads}) { rows[quotient(n, ${quads}) * STRIDE + modulo(n, ${quads})] = ${"unpack_%s(loaded)" % HALF if HALF else "loaded"}; }
}
#end

fn work(group: i32, thread: i32) {
    let batch = quotient(group, u.tiles);
    let first_query = modulo(group, u.tiles) * 32;
    // Of four neighbouring threads, two share each read.
    let x = (thread >> 1u) & 7;
    let y = (thread & 1) + 2 * (thread >> 4u);
    #for name in ["q", "k", "v", "result"] + ["mask"] * MASKED
    let first_${name}_at = ${name}_first(batch);
    #end
    #for turn in range(KEY_LOADS)
    var next_k${turn}: ${FETCHED} = fetch_k(first_k_at, 0, thread + ${THREADS * turn});
    #end
    #for turn in range(KEY_LOADS)
    let n${turn} = min(thread + ${THREADS * turn}, 32 * KEY_QUADS - 1);
    let own_query${turn}: vec4f = q_quad(((first_q_at + min(first_query + quotient(n${turn}, KEY_QUADS), u.queries - 1) * u.q_row) >> 2u) + modulo(n${turn}, KEY_QUADS));
    #end
    #for turn in range(KEY_LOADS)
    queries[quotient(n${turn}, KEY_QUADS) * QUERY_STRIDE + modulo(n${turn}, KEY_QUADS)] = own_query${turn};
    #end
    #for r in range(ROWS)
    var peak${r}: f32 = -3.4028234e38;
    var total${r}: f32 = 0.0;
    #for e in range(-(-VALUE_QUADS // 8))
    var sum${r}_${e}: vec4f = vec4f(0.0);
    #end
    #end

    for (var first = 0; first < u.keys; first += 32) {
        #for turn in range(KEY_LOADS)
        share_k(thread + ${THREADS * turn}, next_k${turn});
        #end
        workgroupBarrier();
        #for r in range(ROWS)
        var scores${r}: vec4f = vec4f(0.0);
        #end
        for (var d = 0; d < KEY_QUADS; d++) {
            #for j in range(4)
            let key${j}: vec4f = rows[(x + ${8 * j}) * STRIDE + d];
            #end
            #for r in range(ROWS)
            let query${r}: vec4f = queries[(y + ${THREADS // 8 * r}) * QUERY_STRIDE + d];
            #for lane in "xyzw"
            scores${r} += query${r}.${lane} * vec4f(key0.${lane}, key1.${lane}, key2.${lane}, key3.${lane});
            #end
            #end
        }
        #for r in range(ROWS * MASKED)
        let mask_row${r} = first_mask_at + min(first_query + y + ${THREADS // 8 * r}, u.queries - 1) * u.mask_row;
        let mask${r}: vec4f = vec4f(${", ".join("mask_at(mask_row%d + min(first + x + %d, u.keys - 1) * u.mask_column)" % (r, 8 * j) for j in range(4))});
        #end
        #for r in range(ROWS)
        scores${r} = scores${r} * ${constant_value("scale", RESULT)}${" + mask%d" % r if MASKED else ""};
        #for j, lane in enumerate("xyzw")
        scores${r}.${lane} = select(scores${r}.${lane}, negative_f(infinity()), first + x + ${8 * j} >= u.keys);
        #end
        partials[(y + ${THREADS // 8 * r}) * 8 + x] = max(max(scores${r}.x, scores${r}.y), max(scores${r}.z, scores${r}.w));
        #end
        workgroupBarrier();

        #for turn in range(VALUE_LOADS)
        let next_v${turn}: ${FETCHED} = fetch_v(first_v_at, first, thread + ${THREADS * turn});
        #end
        #for turn in range(VALUE_LOADS)
        share_v(thread + ${THREADS * turn}, next_v${turn});
        #end
        #for turn in range(KEY_LOADS)
        next_k${turn} = fetch_k(first_k_at, first + 32, thread + ${THREADS * turn});
        #end
        #for r in range(ROWS)
        {
            var peak: f32 = peak${r};
            for (var other = 0; other < 8; other++) { peak = max(peak, partials[(y + ${THREADS // 8 * r}) * 8 + other]); }
            let shrink: f32 = exp(peak${r} - peak);
            let own: vec4f = exp(scores${r} - vec4f(peak));
            weights[(y + ${THREADS // 8 * r}) * WEIGHT_STRIDE + x] = own;
            peak${r} = peak;
            total${r} = total${r} * shrink + (own.x + own.y) + (own.z + own.w);
            #for e in range(-(-VALUE_QUADS // 8))
            sum${r}_${e} *= shrink;
            #end
        }
        #end
        workgroupBarrier();
        for (var owner = 0; owner < 8; owner++) {
            #for r in range(ROWS)
            let weight${r}: vec4f = weights[(y + ${THREADS // 8 * r}) * WEIGHT_STRIDE + owner];
            #end
            #for j, lane in enumerate("xyzw")
            #for e in range(-(-VALUE_QUADS // 8))
            let value${j}_${e}: vec4f = rows[(owner + ${8 * j}) * STRIDE + min(x + ${8 * e}, VALUE_QUADS - 1)];
            #for r in range(ROWS)
            sum${r}_${e} += weight${r}.${lane} * value${j}_${e};
            #end
            #end
            #end
        }
        workgroupBarrier();
    }

    #for r in range(ROWS)
    partials[(y + ${THREADS // 8 * r}) * 8 + x] = total${r};
    #end
    workgroupBarrier();
    #for r in range(ROWS)
    if (first_query + y + ${THREADS // 8 * r} < u.queries) {
        var total: f32 = 0.0;
        for (var other = 0; other < 8; other++) { total += partials[(y + ${THREADS // 8 * r}) * 8 + other]; }
        #for e in range(-(-VALUE_QUADS // 8))
        if (x + ${8 * e} < VALUE_QUADS) {
            let at = ((first_result_at + (first_query + y + ${THREADS // 8 * r}) * u.result_row) >> 2u) + x + ${8 * e};
            store_quad(at, finish_quad(at, sum${r}_${e} / total));
        }
        #end
    }
    #end
}
