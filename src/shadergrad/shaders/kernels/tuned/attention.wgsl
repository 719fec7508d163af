// A workgroup takes 32 queries through the keys, 32 at a time, so the scores never reach memory. It keeps each row's
// running maximum, and rescales its sums whenever that grows. A thread has rows y, y + 8, ... and keys x, x + 8, ...
const KEY_QUADS = ${KEY_QUADS};
const VALUE_QUADS = ${VALUE_QUADS};
const STRIDE = ${max(KEY_QUADS, VALUE_QUADS) | 1};  // odd, to avoid bank conflicts

var<workgroup> queries: array<vec4f, 32 * KEY_QUADS>;
var<workgroup> rows: array<vec4f, 32 * STRIDE>;  // keys, then values
var<workgroup> weights: array<vec4f, 32 * 8>;
var<workgroup> partials: array<f32, 32 * 8>;

// Where a batch's first element is. Except in the mask, a row's elements are neighbours, and start a quad.
#for name in ["q", "k", "v", "result"] + ["mask"] * MASKED
fn ${name}_first(batch: i32) -> i32 {
    return u.${name}_start + quotient(batch, u.${name}_heads) * u.${name}_sequence + modulo(batch, u.${name}_heads) * u.${name}_head;
}
#end

#for name, source, quads in [("keys", "k", "KEY_QUADS"), ("values", "v", "VALUE_QUADS")]
fn fetch_${name}(start: i32, first: i32, thread: i32) {
    #for turn in range(-(-(KEY_QUADS if source == "k" else VALUE_QUADS) // 2))
    let n${turn} = thread + ${64 * turn};
    var loaded${turn}: vec4f = vec4f(0.0);
    if (n${turn} < min(32, u.keys - first) * ${quads}) {
        loaded${turn} = ${source}_quad(((start + (first + quotient(n${turn}, ${quads})) * u.${source}_row) >> 2u) + modulo(n${turn}, ${quads}));
    }
    #end
    #for turn in range(-(-(KEY_QUADS if source == "k" else VALUE_QUADS) // 2))
    if (n${turn} < 32 * ${quads}) { rows[quotient(n${turn}, ${quads}) * STRIDE + modulo(n${turn}, ${quads})] = loaded${turn}; }
    #end
}
#end

fn work(group: i32, thread: i32) {
    let batch = quotient(group, u.tiles);
    let first_query = modulo(group, u.tiles) * 32;
    let x = thread & 7;
    let y = thread >> 3u;
    #for name in ["q", "k", "v", "result"] + ["mask"] * MASKED
    let first_${name}_at = ${name}_first(batch);
    #end
    for (var n = thread; n < 32 * KEY_QUADS; n += 64) {
        let query = min(first_query + quotient(n, KEY_QUADS), u.queries - 1);
        queries[n] = q_quad(((first_q_at + query * u.q_row) >> 2u) + modulo(n, KEY_QUADS));
    }
    #for r in range(4)
    var peak${r}: f32 = -3.4028234e38;
    var total${r}: f32 = 0.0;
    #for e in range(-(-VALUE_QUADS // 8))
    var sum${r}_${e}: vec4f = vec4f(0.0);
    #end
    #end

    for (var first = 0; first < u.keys; first += 32) {
        fetch_keys(first_k_at, first, thread);
        workgroupBarrier();
        #for r in range(4)
        var scores${r}: vec4f = vec4f(0.0);
        #end
        for (var d = 0; d < KEY_QUADS; d++) {
            #for j in range(4)
            let key${j}: vec4f = rows[(x + ${8 * j}) * STRIDE + d];
            #end
            #for r in range(4)
            let query${r}: vec4f = queries[(y + ${8 * r}) * KEY_QUADS + d];
            #for lane in "xyzw"
            scores${r} += query${r}.${lane} * vec4f(key0.${lane}, key1.${lane}, key2.${lane}, key3.${lane});
            #end
            #end
        }
        #for r in range(4)
        scores${r} *= ${constant_value("scale", RESULT)};
        #for j, lane in enumerate("xyzw")
        if (first + x + ${8 * j} >= u.keys) {
            scores${r}.${lane} = negative_f(infinity());
        #if MASKED
        } else {
            let row = first_mask_at + min(first_query + y + ${8 * r}, u.queries - 1) * u.mask_row;
            scores${r}.${lane} += mask_at(row + (first + x + ${8 * j}) * u.mask_column);
        #end
        }
        #end
        partials[(y + ${8 * r}) * 8 + x] = max(max(scores${r}.x, scores${r}.y), max(scores${r}.z, scores${r}.w));
        #end
        workgroupBarrier();

        fetch_values(first_v_at, first, thread);
        #for r in range(4)
        {
            var peak: f32 = peak${r};
            for (var other = 0; other < 8; other++) { peak = max(peak, partials[(y + ${8 * r}) * 8 + other]); }
            let shrink: f32 = exp(peak${r} - peak);
            let own: vec4f = exp(scores${r} - vec4f(peak));
            weights[(y + ${8 * r}) * 8 + x] = own;
            peak${r} = peak;
            total${r} = total${r} * shrink + (own.x + own.y) + (own.z + own.w);
            #for e in range(-(-VALUE_QUADS // 8))
            sum${r}_${e} *= shrink;
            #end
        }
        #end
        workgroupBarrier();
        for (var owner = 0; owner < 8; owner++) {
            #for r in range(4)
            let weight${r}: vec4f = weights[(y + ${8 * r}) * 8 + owner];
            #end
            #for j, lane in enumerate("xyzw")
            #for e in range(-(-VALUE_QUADS // 8))
            let value${j}_${e}: vec4f = rows[(owner + ${8 * j}) * STRIDE + min(x + ${8 * e}, VALUE_QUADS - 1)];
            #for r in range(4)
            sum${r}_${e} += weight${r}.${lane} * value${j}_${e};
            #end
            #end
            #end
        }
        workgroupBarrier();
    }

    #for r in range(4)
    partials[(y + ${8 * r}) * 8 + x] = total${r};
    #end
    workgroupBarrier();
    #for r in range(4)
    if (first_query + y + ${8 * r} < u.queries) {
        var total: f32 = 0.0;
        for (var other = 0; other < 8; other++) { total += partials[(y + ${8 * r}) * 8 + other]; }
        #for e in range(-(-VALUE_QUADS // 8))
        if (x + ${8 * e} < VALUE_QUADS) {
            let at = ((first_result_at + (first_query + y + ${8 * r}) * u.result_row) >> 2u) + x + ${8 * e};
            store_quad(at, finish_quad(at, sum${r}_${e} / total));
        }
        #end
    }
    #end
}
