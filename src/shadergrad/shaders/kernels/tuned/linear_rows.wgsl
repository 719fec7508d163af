// A few rows of x times weights that are read once, straight from memory. A workgroup takes two fours of one matrix's
// lines, or a four from each of two. A TEAM of threads deals out the depth, STEP terms at a time, and meets in shared
// memory. With two SIDES, each four has a team of its own.
#include ../generic/packed_runs.wgsl
#if PLACES
#include ../generic/region.wgsl
#end
const STEP = ${STEP};
const SUMS = ${SUMS};  // quads for each row: the two fours, and with a norm the squares

var<workgroup> shares: array<vec4f, ${ROWS * SUMS * TEAM}>;

#for m in range(ROWS)
#for s in range(SUMS)
var<private> sums${m}_${s}: vec4f;
#end
#end

#for name in ["x"] + ["gains"] * GAINS + [w for w, form in WEIGHTS if not form]
struct ${name}_Step { ${", ".join("q%d: vec4f" % q for q in range(STEP // 4))} }

fn ${name}_step(at: i32) -> ${name}_Step {
    #if dict(DTYPES)[name].itemsize == 2
    #for n in range(STEP // 8)
    let words${n}: vec4u = ${name}_octet((at >> 3u) + ${n});
    #end
    return ${name}_Step(${", ".join("unpack_%s(words%d.%s)" % (dict(DTYPES)[name].name, q // 2, ["xy", "zw"][q % 2]) for q in range(STEP // 4))});
    #else
    return ${name}_Step(${", ".join("%s_quad((at >> 2u) + %d)" % (name, q) for q in range(STEP // 4))});
    #end
}
#end

// A row's terms from k on. The norm's divisor is left for the end, so only its gains apply here.
fn row_terms(row: i32, k: i32, squares: ptr<function, vec4f>) -> x_Step {
    var terms: x_Step = x_step(min(row, u.rows - 1) * u.depth + k);
    #if NORM
    #for q in range(STEP // 4)
    (*squares).x += dot(terms.q${q}, terms.q${q});
    #if dict(DTYPES)["x"].name != "float16"
    // In case that overflows. The uniform keeps a driver from multiplying in another order.
    let small${q}: vec4f = bitcast<vec4f>(bitcast<vec4u>(terms.q${q} * 8.470329472543003e-22) | vec4u(u32(u.scalar_zero)));
    (*squares).y += dot(small${q}, small${q});
    #end
    #end
    #end
    #if GAINS
    let gains: gains_Step = gains_step(k);
    #for q in range(STEP // 4)
    terms.q${q} *= gains.q${q};
    #end
    #end
    return terms;
}

#for w, form in WEIGHTS
// One line's share of each row's sum.
fn ${w}_dots(line: i32, k: i32${"".join(", x%d: x_Step, totals%d: vec4f" % (m, m) for m in range(ROWS))}) -> vec4f {
    var dots: vec4f = vec4f(0.0);
    #if not form
    let terms: ${w}_Step = ${w}_step(line * u.depth + k);
    #for q in range(STEP // 4)
    #for m in range(ROWS)
    dots[${m}] += dot(terms.q${q}, x${m}.q${q});
    #end
    #end
    #else
    let run: ${w}_Run = ${w}_run(line, k);
    #for first in range(0, STEP, min(STEP, form.group_size))
    {
        let group: vec3f = ${w}_group(${w}_fields(line, k + ${first}), line, k + ${first});
        var own: vec4f = vec4f(0.0);
        var plain: vec4f = vec4f(0.0);
        #for at in range(first, first + min(STEP, form.group_size), 4)
        let terms${at}: vec4f = ${w}_lifted${at}(run, k);
        #for m in range(ROWS)
        #if form.lift
        #for lane in "xyzw"
        own[${m}] = fma(terms${at}.${lane}, x${m}.q${at // 4}.${lane}, own[${m}]);
        #end
        #else
        own[${m}] += dot(terms${at}, x${m}.q${at // 4});
        #end
        #end
        #end
        #for m in range(ROWS)
        plain[${m}] = ${" + ".join("totals%d[%d]" % (m, n) for n in range(first // 8, (first + min(STEP, form.group_size)) // 8))};
        #end
        dots += (own - plain * group.x) * group.y${" + plain * group.z" if form.has("offsets") else ""};
    }
    #end
    #end
    return dots;
}
#end

#for job, (low, high) in enumerate(JOBS)
fn add_up${job}(first_row: i32, lines: vec2i, thread: i32, side: i32) {
    #for m in range(ROWS)
    var squares${m}: vec4f = vec4f(0.0);
    #end
    for (var k = thread * STEP; k < u.depth; k += ${TEAM} * STEP) {
        #for m in range(ROWS)
        let x${m}: x_Step = row_terms(first_row + ${m}, k, &squares${m});
        let totals${m}: vec4f = vec4f(${", ".join("dot(vec4f(1.0), x%d.q%d + x%d.q%d)" % (m, 2 * n, m, 2 * n + 1) if n < STEP // 8 else "0.0" for n in range(4))});
        #end
        #for s, part in enumerate([low] if SIDES == 2 and low == high else [low, high])
        if (${"side == %d" % s if SIDES == 2 and low != high else "true"}) {
        #for n in range(4)
        let dots${s}_${n}: vec4f = w${part}_dots(min(${"select(lines.x, lines.y, side == 1)" if SIDES == 2 else "lines[%d]" % s} + ${n}, u.outputs${part} - 1), k${"".join(", x%d, totals%d" % (m, m) for m in range(ROWS))});
        #end
        #for m in range(ROWS)
        sums${m}_${s if SIDES == 1 else 0} += vec4f(${", ".join("dots%d_%d[%d]" % (s, n, m) for n in range(4))});
        #end
        }
        #end
    }
    #for m in range(ROWS if NORM else 0)
    sums${m}_2 = squares${m};
    #end
}

// Where the two fours of a job's nth workgroup start. A turn by halves needs both elements of each pair.
fn lines_of${job}(n: i32) -> vec2i {
    #if PARTNER is not None
    return vec2i(4 * n);
    #else
    #if TURNS[low] == "halves"
    let pair = modulo(4 * n, u.width${low} >> 1u);
    if (pair < u.pairs) { return vec2i(8 * n - pair) + vec2i(0, u.pairs); }
    #end
    return vec2i(8 * n, 8 * n + 4);
    #end
}

fn finish_job${job}(row: i32, n: i32, first: vec4f, second: vec4f) {
    let lines: vec2i = lines_of${job}(n);
    var low: vec4f = first${" + bias%d_quad(lines.x >> 2u)" % low if BIASES[low] else ""};
    var high: vec4f = second${" + bias%d_quad(min(lines.y, u.outputs%d - 1) >> 2u)" % (high, high) if BIASES[high] else ""};
    #if TURNS[low]
    let pair = modulo(4 * n, u.width${low} >> 1u);
    if (pair < u.pairs) {
        let cosine: vec4f = cosines_quad((row * u.table_line + pair) >> 2u);
        let sine: vec4f = sines_quad((row * u.table_line + pair) >> 2u);
        let a: vec4f = ${"low" if TURNS[low] == "halves" else "vec4f(low.xz, high.xz)"};
        let b: vec4f = ${"high" if TURNS[low] == "halves" else "vec4f(low.yw, high.yw)"};
        let c: vec4f = a * cosine - b * sine;
        let d: vec4f = b * cosine + a * sine;
        low = ${"c" if TURNS[low] == "halves" else "vec4f(c.x, d.x, c.y, d.y)"};
        high = ${"d" if TURNS[low] == "halves" else "vec4f(c.z, d.z, c.w, d.w)"};
    }
    #end
    let places: vec2i = vec2i(row * u.columns + u.first_column${job}) + lines;
    let at: vec2i = ${"vec2i(destination(places.x), destination(places.y))" if PLACES else "places"} >> vec2u(2u);
    #if PARTNER is not None
    partner = vec4f(${", ".join(narrowed("high." + lane, RESULT) for lane in "xyzw")});
    #else
    if (lines.y < u.outputs${low}) { store_quad(at.y, finish_quad(at.y, high)); }
    #end
    store_quad(at.x, finish_quad(at.x, low));
}
#end

#if PARTNER is not None
var<private> partner: vec4f;
fn operand${PARTNER}_quad(q: i32) -> vec4f { return partner; }
#end

// Of GATHERED shares, which hold all the others'.
fn total(sum: i32) -> vec4f {
    return ${" + ".join("shares[sum * %d + %d]" % (TEAM, n) for n in range(GATHERED))};
}

fn work(group: i32, thread: i32) {
    let first_row = modulo(group, u.row_blocks) * ${ROWS};
    let n = quotient(group, u.row_blocks);
    #for job in range(len(JOBS))
    if (n >= u.first_group${job} && n < u.first_group${job + 1}) { add_up${job}(first_row, lines_of${job}(n - u.first_group${job}), modulo(thread, ${TEAM}), quotient(thread, ${TEAM})); }
    #end
    #for m in range(ROWS)
    #for s in [s for s in range(SUMS) if SIDES == 1 or s != 1]
    if (${"thread < %d" % TEAM if s == 2 else "true"}) { shares[${(m * SUMS + s) * TEAM} + thread] = sums${m}_${s}; }
    #end
    #end
    workgroupBarrier();
    for (var t = thread; t < ${ROWS * SUMS * GATHERED}; t += ${THREADS}) {
        let own = quotient(t, ${GATHERED}) * ${TEAM} + modulo(t, ${GATHERED});
        shares[own] = ${" + ".join("shares[own + %d]" % n for n in range(0, TEAM, GATHERED))};
    }
    workgroupBarrier();
    if (thread < ${ROWS} && first_row + thread < u.rows) {
        var factor: f32 = 1.0;
        #if NORM
        let squares: vec4f = total(thread * SUMS + 2) / f32(u.depth);
        factor = 1.0 / sqrt(squares.x + bitcast<f32>(u.scalar_epsilon_0));
        #if dict(DTYPES)["x"].name != "float16"
        if (bitcast<u32>(squares.x) >= 0x7e000000u) { factor = 8.470329472543003e-22 / sqrt(squares.y); }
        #end
        #end
        let low: vec4f = total(thread * SUMS) * factor;
        let high: vec4f = total(thread * SUMS + 1) * factor;
        #for job in range(len(JOBS))
        if (n >= u.first_group${job} && n < u.first_group${job + 1}) { finish_job${job}(first_row + thread, n - u.first_group${job}, low, high); }
        #end
    }
}
