// The running totals of the counts along their tiles. A workgroup takes one byte value of one row.
#include group_scan.wgsl

fn work(group: i32, thread: i32) {
    let share = (u.tiles + 255) >> 8u;
    let first = group * u.tiles + thread * share;
    let stop = min(first + share, (group + 1) * u.tiles);
    var own = 0u;
    for (var i = first; i < stop; i++) { own += counts_at(i); }
    var total: u32 = group_scan(thread, own).x;
    for (var i = first; i < stop; i++) {
        total += counts_at(i);
        store(i, total);
    }
}
