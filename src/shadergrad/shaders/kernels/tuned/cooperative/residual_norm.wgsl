// A workgroup takes a row. It adds a product's parts and the residual, and stores that sum, and its RMS norm too.
const GATHERED = 16;
var<workgroup> shares: array<vec2f, ${THREADS}>;

fn rounded(x: vec4f) -> vec4f { return vec4f(${", ".join(narrowed("x." + lane, RESULT) for lane in "xyzw")}); }

fn part_quad(part: i32, at: i32) -> vec4f {
    return select(vec4f(0.0), parts_quad(min(part, u.parts - 1) * u.part_quads + at), part < u.parts);
}

fn work(group: i32, thread: i32) {
    #for n in range(KEPT)
    let is_kept${n}: bool = ${n * THREADS} + thread < u.row_quads;
    let column${n} = min(${n * THREADS} + thread, u.row_quads - 1);
    let at${n} = group * u.row_quads + column${n};
    let residual${n}: vec4f = residual_quad(at${n});
    let gains${n}: vec4f = ${"gains_quad(column%d)" % n if GAINS else "vec4f(1.0)"};
    var sum${n}: vec4f = vec4f(0.0);
    #end
    for (var part = 0; part < u.parts; part += 4) {  // four loads in flight for each quad
        #for n in range(KEPT)
        sum${n} += (part_quad(part, at${n}) + part_quad(part + 1, at${n})) + (part_quad(part + 2, at${n}) + part_quad(part + 3, at${n}));
        #end
    }
    var squares: vec2f = vec2f(0.0);  // and the same of scaled values, in case those overflow
    #for n in range(KEPT)
    sum${n} = rounded(rounded(sum${n}) + residual${n});
    if (is_kept${n}) {
        store_quad(at${n}, sum${n});
        let small: vec4f = vec4f(${", ".join("as_rounded(sum%d.%s * 8.470329472543003e-22)" % (n, lane) for lane in "xyzw")});
        squares += vec2f(dot(sum${n}, sum${n}), dot(small, small));
    }
    #end
    shares[thread] = squares;
    workgroupBarrier();
    if (thread < GATHERED) { shares[thread] = ${" + ".join("shares[thread + %d]" % n for n in range(0, THREADS, 16))}; }
    workgroupBarrier();
    let mean: vec2f = (${" + ".join("shares[%d]" % n for n in range(16))}) / f32(4 * u.row_quads);
    var factor: f32 = 1.0 / sqrt(mean.x + bitcast<f32>(u.scalar_epsilon_0));
    if (bitcast<u32>(mean.x) >= 0x7e000000u) { factor = 8.470329472543003e-22 / sqrt(mean.y); }
    #for n in range(KEPT)
    if (is_kept${n}) { second_store_quad(at${n}, sum${n} * factor * gains${n}); }
    #end
}
