// A RUN of a row's codes, from a multiple of that on, in as few loads as hold them.
#include packed_weights.wgsl
#for w, form in [pair for pair in WEIGHTS if pair[1]]
struct ${w}_Run { ${", ".join("word%d_%d: u32" % (p, n) for p, bits in enumerate(form.planes) for n in range(max(1, bits * RUN // 32)))} }

fn ${w}_run(row: i32, k: i32) -> ${w}_Run {
    var run: ${w}_Run;
    let place = row * u.${w}_row_quads + (k >> 2u);
    #for p, bits in enumerate(form.planes)
    #for n in range(bits * RUN // 128)
    let quad${p}_${n}: vec4u = ${w}_quad((u.${w}_plane${p} >> 2u) + quotient(place, ${32 // bits}) + ${n});
    #end
    #for n in range(max(1, bits * RUN // 32))
    #if bits * RUN >= 128
    run.word${p}_${n} = quad${p}_${n // 4}[${n % 4}];
    #else
    run.word${p}_${n} = ${w}_at(u.${w}_plane${p} + quotient(place, ${8 // bits}) + ${n});
    #end
    #end
    #end
    return run;
}

// As `lifted`, for the four codes from k + `at` on.
#for at in range(0, RUN, 4)
fn ${w}_lifted${at}(run: ${w}_Run, k: i32) -> vec4f {
    #for p, bits in enumerate(form.planes)
    let word${p}: u32 = run.word${p}_${at * bits // 32}${" >> u32((k * %d) & 31)" % bits if bits * RUN < 32 else ""};
    #end
    #if form.lift
    #for lane in range(4)
    let bits${lane}: u32 = ${" | ".join(placed("word%d" % p, (at + lane) * bits % 32, bits, 23 - form.bits + sum(form.planes[:p])) for p, bits in enumerate(form.planes))} | ${w}_exponent();
    #end
    return bitcast<vec4f>(vec4u(bits0, bits1, bits2, bits3));
    #else
    return ${w}_lifted(vec2u(word0, ${"word1" if form.planes[1:] else "0u"}), ${at});
    #end
}
#end
#end
