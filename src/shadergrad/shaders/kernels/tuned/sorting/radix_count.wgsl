// How often each value of one byte of the keys occurs in each tile, as (rows, 256, tiles).
#include items.wgsl
var<workgroup> counts: array<atomic<u32>, 256>;

fn work(group: i32, thread: i32) {
    let row = quotient(group, u.tiles);
    let tile = group - row * u.tiles;
    let start = row_start(row);
    let along = tile * ${256 * ITEMS} + thread;
    #for j in range(ITEMS)
    let key${j}: u32 = item_or_last(start, along + ${256 * j}).x;
    #end
    atomicStore(&counts[thread], 0u);
    workgroupBarrier();
    #for j in range(ITEMS)
    if (along + ${256 * j} < u.length) { atomicAdd(&counts[(key${j} >> u32(u.scalar_shift)) & 255u], 1u); }
    #end
    workgroupBarrier();
    store((row * 256 + thread) * u.tiles + tile, atomicLoad(&counts[thread]));
}
