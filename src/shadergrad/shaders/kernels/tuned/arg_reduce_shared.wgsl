// (outer, length, inner) to (outer, parts, inner). A candidate is a key, of which the greatest wins, and a position.
// Teams of `u.team` threads share an output, `u.width` threads apart, and meet in shared memory.
var<workgroup> candidates: array<vec2u, ${THREADS}>;
${VIEW}
#if VIEW and READS == "quads"
fn x_quad(q: i32) -> ${quad_type(X)} { return viewed_lanes(min(vec4i(4 * q) + vec4i(0, 1, 2, 3), vec4i(u.last_viewed))); }
#elif VIEW
fn x_at(i: i32) -> ${scalar_type(X)} { return viewed_at(i); }
#end

fn better(a: vec2u, b: vec2u) -> vec2u { return select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y)); }

#if READS != "candidates"
fn key_of(x: ${scalar_type(X)}) -> u32 {
    #if kind_of(X) == "f"
    return select(u32(ordinal_f(x)) ^ ${"0x80000000u" if LARGEST else "0x7fffffffu"}, 0xffffffffu, is_nan(x));
    #else
    return ${"" if LARGEST else "~"}(u32(x) ^ ${"0x80000000u" if kind_of(X) == "i" else "0u"});
    #end
}
#end

fn work(group: i32, thread: i32) {
    let member = modulo(quotient(thread, u.width), u.team);
    let column = modulo(group, u.tiles_x) * u.width + modulo(thread, u.width);
    let row = quotient(group, u.tiles_x) * quotient(${THREADS}, u.width * u.team) + quotient(thread, u.width * u.team);
    let is_real: bool = row < u.rows && column < u.inner;
    let start = quotient(row, u.parts) * u.length * u.inner + column;
    let first = modulo(row, u.parts) * u.part_length;
    let stop = min(first + u.part_length, u.length);

    // Right if every key is 0, and beaten otherwise.
    var best: vec2u = vec2u(0u);
    if (is_real) {
        #if READS == "quads"
        // A row may start within a quad. A thread meets positions in ascending order, so an equal key never wins.
        let last = (start + stop - 1) >> 2u;
        for (var q = ((start + first) >> 2u) + member; q <= last; q += ${TURNS} * u.team) {
            #for turn in range(TURNS)
            let q${turn} = min(q + ${turn} * u.team, last);
            let lanes${turn}: ${quad_type(X)} = x_quad(q${turn});
            #end
            #for turn in range(TURNS)
            for (var lane = 0; lane < 4; lane++) {
                let k = 4 * q${turn} + lane - start;
                let key: u32 = key_of(${lane_of(X, "lanes%d" % turn, "lane")});
                best = select(best, vec2u(key, u32(k)), key > best.x && within(k, stop));
            }
            #end
        }
        #else
        for (var k = first + member; k < stop; k += ${TURNS} * u.team) {
            #for turn in range(TURNS)
            let k${turn} = min(k + ${turn} * u.team, stop - 1);
            let x${turn} = x_at(start + k${turn} * u.inner);
            #end
            #for turn in range(TURNS)
            best = better(best, ${"x%d" % turn if READS == "candidates" else "vec2u(key_of(x%d), u32(k%d))" % (turn, turn)});
            #end
        }
        #end
    }

    candidates[thread] = best;
    for (var apart = u.team >> 1u; apart > 0; apart = apart >> 1u) {
        workgroupBarrier();
        if (member < apart) {
            best = better(best, candidates[thread + apart * u.width]);
            candidates[thread] = best;
        }
    }
    if (member == 0 && is_real) {
        let i = row * u.inner + column;
        store(i, finish(i, ${"best" if RESULT.itemsize == 8 else "i32(best.y)"}));
    }
}
