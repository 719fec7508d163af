// Moves each item to its place in the order of one byte of the keys. A workgroup first sorts its tile by that byte,
// four bits at a time, so that neighbouring threads store neighbouring items.
#include items.wgsl
#include group_scan.wgsl
// The positions and then the keys, or just the values. While those are in registers it holds the counters.
var<workgroup> words: array<u32, ${WORDS}>;
var<workgroup> moves: array<i32, 256>;  // for each byte value, from a place in the sorted tile to one in the row

fn counter(i: i32) -> i32 { return i + (i >> 5u); }  // spread over the banks

#if GIVES == "values"
fn keep(place: i32, item: vec2u) { words[place] = item.y; }
fn kept(place: i32) -> vec2u { return vec2u(key_of(bitcast<${T}>(words[place])), words[place]); }
#else
fn keep(place: i32, item: vec2u) {
    words[place] = item.y;
    words[place + ${256 * ITEMS}] = item.x;
}
fn kept(place: i32) -> vec2u { return vec2u(words[place + ${256 * ITEMS}], words[place]); }
#end

fn work(group: i32, thread: i32) {
    let row = quotient(group, u.tiles);
    let tile = group - row * u.tiles;
    let start = row_start(row);
    #for j in range(ITEMS)
    var item${j}: vec2u = item_or_last(start, tile * ${256 * ITEMS} + ${256 * j} + thread);
    #end

    let totals = (row * 256 + thread) * u.tiles;
    let earlier: u32 = select(0u, offsets_at(totals + max(tile - 1, 0)), tile > 0);
    let elsewhere: u32 = offsets_at(totals + u.tiles - 1) - (offsets_at(totals + tile) - earlier);
    moves[thread] = i32(group_scan(thread, elsewhere).x + earlier);

    #for j in range(ITEMS)
    keep(${256 * j} + thread, item${j});
    #end
    workgroupBarrier();

    for (var nibble = 0; nibble < 2; nibble++) {
        let shift = u32(u.scalar_shift + 4 * nibble);
        var seen = vec2u(0u);  // four bits for each of the 16 digits
        #for j in range(ITEMS)
        item${j} = kept(thread * ${ITEMS} + ${j});
        let digit${j}: u32 = (item${j}.x >> shift) & 15u;
        let field${j}: u32 = (digit${j} & 7u) * 4u;
        var place${j}: u32 = (select(seen.x, seen.y, digit${j} > 7u) >> field${j}) & 15u;
        seen += select(vec2u(1u << field${j}, 0u), vec2u(0u, 1u << field${j}), digit${j} > 7u);
        #end
        workgroupBarrier();

        // A counter for each digit and thread, with digits d and d + 8 in one word, becomes the sum of those before it.
        #for digit in range(8)
        words[counter(${256 * digit} + thread)] = ((seen.x >> ${4 * digit}u) & 15u) | (((seen.y >> ${4 * digit}u) & 15u) << 16u);
        #end
        workgroupBarrier();
        let own = counter(8 * thread);
        #for k in range(8)
        let count${k}: u32 = words[own + ${k}];
        #end
        let sums: vec2u = group_scan(thread, ${" + ".join("count%d" % k for k in range(8))});
        var before: u32 = sums.x + (sums.y << 16u);
        #for k in range(8)
        words[own + ${k}] = before;
        before += count${k};
        #end
        workgroupBarrier();
        #for j in range(ITEMS)
        place${j} += (words[counter(i32(digit${j} & 7u) * 256 + thread)] >> ((digit${j} & 8u) * 2u)) & 0xffffu;
        #end
        workgroupBarrier();

        #for j in range(ITEMS)
        keep(i32(place${j}), item${j});
        #end
        workgroupBarrier();
    }

    let destination = result_start(row);
    let real = u.length - tile * ${256 * ITEMS};
    #for j in range(ITEMS)
    item${j} = kept(${256 * j} + thread);
    let goal${j} = moves[(item${j}.x >> u32(u.scalar_shift)) & 255u] + ${256 * j} + thread;
    if (${256 * j} + thread < real && goal${j} < u.result_length) { put(destination, goal${j}, item${j}); }
    #end
}
