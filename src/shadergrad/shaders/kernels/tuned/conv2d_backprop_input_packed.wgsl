// An invocation computes one texel of channels for PIXELS input pixels that lie a stride apart in a row. Those
// have the same live taps, and see overlapping runs of dy: each dy texel of the run is fetched once, serves every
// pixel and tap that needs it, and holds four filters. The filter is (rows, columns, filters, channel texels).
// Where there are too few invocations to fill a GPU, `parts` of them share out the filters. Then, and in the
// fragment stage, it STORES its runs as they are, for unpack_phases.wgsl. But a short sum goes to a TEAM of PIXELS
// neighbouring threads, which meet in shared memory and store a pixel each.
#include live_taps.wgsl

const PIXELS = ${PIXELS};
const TAPS = ${TAPS};  // live taps along a row that are taken together
const STEP = ${STEP};

#if TEAM
const LINE = ${THREADS + 1};  // so that a team reads from different banks
var<workgroup> shares: array<${T4}, PIXELS * LINE>;

fn work(workgroup_number: i32, thread: i32) {
    let team = quotient(workgroup_number * ${THREADS} + thread, PIXELS);
    let n = min(team, u.blocks - 1);
#else
fn block(n: i32) {
#end
    let own_quad = modulo(n, u.pixel_quads);
    #if TEAM
    let run = quotient(n, u.pixel_quads);
    let part = modulo(thread, PIXELS);
    const parts = PIXELS;
    #elif DEPTHWISE or FRAGMENT
    let run = quotient(n, u.pixel_quads);
    const part = 0;
    const parts = 1;
    #else
    let parts = u.parts;
    let run = quotient(n, u.pixel_quads * parts);
    let part = quotient(n, u.pixel_quads) - run * parts;
    #end
    let phases = quotient(run, u.runs);
    let row = quotient(phases, u.stride_x);
    let image = quotient(row, u.in_y);
    let padded_y = row - image * u.in_y + u.pad_y;
    let padded_x = modulo(run, u.runs) * PIXELS * u.stride_x + modulo(phases, u.stride_x) + u.pad_x;
    let first_y = first_live_tap(padded_y, u.taps_y, u.stride_y, u.dilation_y, u.period_y);
    let first_x = first_live_tap(padded_x, u.taps_x, u.stride_x, u.dilation_x, u.period_x);
    let group = quotient(own_quad, u.channel_quads);
    let channel_quad = own_quad - group * u.channel_quads;
    let zero: ${T4} = ${T4}(${T}(0));
    #for p in range(PIXELS)
    var sum${p}: ${T4} = zero;
    #end

    var y = exact_quotient(padded_y - first_y * u.dilation_y, u.stride_y) + u.step_y;
    for (var tap_y = first_y; tap_y < u.taps_y; tap_y += u.period_y) {
        y -= u.step_y;
        if (!within(y, u.out_y)) { continue; }
        var x = exact_quotient(padded_x - first_x * u.dilation_x, u.stride_x);
        for (var tap_x = first_x; tap_x < u.taps_x; tap_x += TAPS * u.period_x) {
            let pixel = ((image * u.out_y + y) * u.out_x + x) * u.dy_quads;
            #for t in range(TAPS)
            let is_live${t}: bool = ${"true" if ALL_LIVE or t == 0 else "tap_x + %d * u.period_x < u.taps_x" % t};
            let tap${t} = tap_y * u.taps_x + tap_x + ${t} * u.period_x;
            #end
            #if DEPTHWISE
            {
                let f = own_quad;
            #else
            for (var f = group * u.filter_quads + part; f < (group + 1) * u.filter_quads; f += parts) {
            #end
                #for t in range(TAPS)
                #for offset in sorted(p - t * STEP for p in range(PIXELS) if t == 0 or p < STEP)
                var dy${TAPS * STEP + offset}: ${T4} = zero;
                if (is_live${t} && within(x + ${offset}, u.out_x)) {
                    dy${TAPS * STEP + offset} = dy_quad(pixel + ${offset} * u.dy_quads + f);
                }
                #end
                #end
                #for t in range(TAPS)
                if (is_live${t}) {
                    #if DEPTHWISE
                    let weights: ${T4} = w_quad(tap${t} * u.dy_quads + f);
                    #for p in range(PIXELS)
                    sum${p} += dy${(TAPS - t) * STEP + p} * weights;
                    #end
                    #else
                    #for k, lane in enumerate("xyzw")
                    let w${k}: ${T4} = w_quad((4 * (tap${t} * u.dy_quads + f) + ${k}) * u.channel_quads + channel_quad);
                    #end
                    #for k, lane in enumerate("xyzw")
                    #for p in range(PIXELS)
                    sum${p} += dy${(TAPS - t) * STEP + p}.${lane} * w${k};
                    #end
                    #end
                    #end
                }
                #end
            }
            x -= TAPS * STEP;
        }
    }
    #if TEAM
    #for p in range(PIXELS)
    shares[${p} * LINE + thread] = sum${p};
    #end
    workgroupBarrier();
    sum0 = ${" + ".join("shares[part * (LINE - 1) + thread + %d]" % member for member in range(PIXELS))};
    #end
    let first_pixel = padded_x - u.pad_x${" + part * u.stride_x" if TEAM else ""};
    #for p in range(1 if TEAM else PIXELS)
    #if FRAGMENT
    store_plane${p}(n, sum${p});
    #elif STORES == "runs"
    store_quad(${p} * u.blocks + n, sum${p});
    #else
    if (first_pixel + ${p} * u.stride_x < u.in_x${" && team == n" if TEAM else ""}) {
        let pixel = row * u.in_x + first_pixel + ${p} * u.stride_x;
        let at = (pixel * u.groups + group) * u.columns + 4 * channel_quad;
        #if STORES == "quads"
        store_quad(at >> 2u, finish_quad(at >> 2u, sum${p}));
        #else
        #for lane in range(4)
        if (4 * channel_quad + ${lane} < u.columns) { store(at + ${lane}, finish(at + ${lane}, sum${p}[${lane}])); }
        #end
        #end
    }
    #end
    #end
}
