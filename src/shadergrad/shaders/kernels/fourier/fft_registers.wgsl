// The pass of fft_pass.wgsl for a radix that is a power of two. TEAM threads share a line, and each keeps every TEAM-th
// point in registers. Shared memory only reorders them between stages, at constant offsets from one slot.
// With IN_PAIRS a real line is read as half as many complex points, and the two spectra in its transform are parted last.
#include tiles.wgsl

fn line_slot(line: i32, term: i32) -> i32 {
    return slot(${'line * %d + term' % (8 * TEAM) if WRITES_ALONG else 'term * %d + line' % (THREADS // TEAM)});
}

fn work(group: i32, thread: i32) {
    let bits: u32 = ${(THREADS // TEAM).bit_length() - 1}u;
    var own: vec2i = share(thread, bits, ${str(READS_ALONG).lower()});
    var line: vec4i = origin((group << bits) + own.x);
    #for k in range(8)
    #if IN_PAIRS
    let pair${k} = line.x * u.stored + 2 * own.y + ${2 * k * TEAM};
    var v${k} = vec2f(x_at(pair${k}), x_at(pair${k} + 1));
    #else
    let n${k} = line.y + (own.y + ${k * TEAM}) * u.gap;
    var v${k}: vec2f = point(x_at(index_of(line.x, n${k}, line.z)), n${k});
    #end
    #end
    if (u.done > 1) {
        // Each root is a product of at most four that are computed.
        let root0: vec2f = root(own.y * line.w);
        #for step in (1, 2, 4)
        let step${step}: vec2f = root(${step * TEAM} * line.w);
        #for k in range(step)
        let root${step + k}: vec2f = multiply_c(root${k}, step${step});
        #end
        #end
        #for k in range(8)
        v${k} = multiply_c(v${k}, root${k});
        #end
    }
    #for span, radix in STAGES
    #for job in range(8 // radix)
    #for v in [['v%d' % k for k in range(job, 8, 8 // radix)]]
    #for r in range(1, radix if span > 1 else 0)
    ${v[r]} = multiply_c(${v[r]}, table_at(${8 * TEAM - 1 + r * span} + ((own.y + ${job * TEAM}) & ${span - 1})));
    #end
    #include butterfly.wgsl
    #end
    #end
    #if span * radix < 8 * TEAM
    #if span > 1
    workgroupBarrier();
    #end
    // Only the first stage has fewer than eight points, and so several jobs.
    let written${span} = line_slot(own.x, (own.y & ${-span}) * ${radix} + (own.y & ${span - 1}));
    #for k in range(8)
    tile[written${span} + line_slot(0, ${k % (8 // radix) * TEAM * radix + k // (8 // radix) * span})] = v${k};
    #end
    workgroupBarrier();
    #if span == 1 and READS_ALONG != WRITES_ALONG
    own = share(thread, bits, ${str(WRITES_ALONG).lower()});
    line = origin((group << bits) + own.x);
    #end
    #for k in range(8)
    v${k} = tile[line_slot(own.x, own.y) + line_slot(0, ${k * TEAM})];
    #end
    #end
    #end
    #if IN_PAIRS
    workgroupBarrier();
    #for k in range(8)
    tile[line_slot(own.x, own.y) + line_slot(0, ${k * TEAM})] = v${k};
    #end
    workgroupBarrier();
    #end
    if ((group << bits) + own.x < u.lines) {
        #if IN_PAIRS
        if (own.y == 0) { save(line, ${8 * TEAM}, vec2f(v0.x - v0.y, 0.0)); }
        #end
        #for k in range(8)
        #if IN_PAIRS
        let mirrored${k}: vec2f = tile[line_slot(own.x, (${(8 - k) * TEAM} - own.y) & ${8 * TEAM - 1})] * vec2f(0.5, -0.5);
        let odd${k}: vec2f = 0.5 * v${k} - mirrored${k};
        v${k} = 0.5 * v${k} + mirrored${k} + multiply_c(vec2f(odd${k}.y, -odd${k}.x), table_at(${16 * TEAM - 1 + k * TEAM} + own.y));
        #end
        save(line, own.y + ${k * TEAM}, v${k});
        #end
    }
}
