// The pass of fft_pass.wgsl for a large radix, as stages of butterflies that work in place in shared memory.
#include tiles.wgsl

#for radix, waves in BUTTERFLIES
// Joins transforms of `span` points. The stages before this one have span - 1 roots between them.
fn stage${radix}(thread: i32, span: i32) {
    let bits = u32(u.line_bits);
    let stride = span << bits;
    let jobs = quotient(u.radix, ${radix}) << bits;
    for (var job = thread; job < jobs; job += ${THREADS}) {
        let offset = modulo(job, stride);
        #for r in range(radix)
        let slot${r} = slot((job - offset) * ${radix} + offset + ${r} * stride);
        var v${r}: vec2f = tile[slot${r}];
        #end
        if (span > 1) {
            #for r in range(1, radix)
            v${r} = multiply_c(v${r}, table_at(u.radix - 1 + ${r} * span + (offset >> bits)));
            #end
        }
        #for v in [['v%d' % r for r in range(radix)]]
        #include butterfly.wgsl
        #end
        #for r in range(radix)
        tile[slot${r}] = v${r};
        #end
    }
}
#end

fn load(group: i32, thread: i32) {
    let bits = u32(u.line_bits);
    let own: vec2i = share(thread, bits, u.reads_along != 0);
    let line: vec4i = origin((group << bits) + own.x);
    // All loads come first and unconditionally, so that they are in flight together.
    #for k in range(8)
    let term${k} = own.y + (${k * THREADS} >> bits);
    let n${k} = line.y + min(term${k}, u.radix - 1) * u.gap;
    let element${k} = x_at(index_of(line.x, n${k}, line.z));
    let place${k} = i32(table_at(min(term${k}, u.radix - 1)).x);
    #end
    #for k in range(8)
    if (term${k} < u.radix) {
        var z: vec2f = point(element${k}, n${k});
        if (u.done > 1) { z = multiply_c(z, root(term${k} * line.w)); }
        tile[slot((place${k} << bits) + own.x)] = z;
    }
    #end
}

fn work(group: i32, thread: i32) {
    load(group, thread);
    workgroupBarrier();
    var span = 1;
    for (var stages = u.stages; stages != 0; stages = stages >> 4u) {
        #for radix, _ in BUTTERFLIES
        if ((stages & 15) == ${radix}) { stage${radix}(thread, span); }
        #end
        span *= stages & 15;
        workgroupBarrier();
    }
    let bits = u32(u.line_bits);
    let own: vec2i = share(thread, bits, u.writes_along != 0);
    if ((group << bits) + own.x < u.lines) {
        let line: vec4i = origin((group << bits) + own.x);
        for (var term = own.y; term < u.radix; term += ${THREADS} >> bits) {
            save(line, term, tile[slot((term << bits) + own.x)]);
        }
    }
}
