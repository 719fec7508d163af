// Cuts rows into segments of `u.span` items, a power of two, and gives the first `u.run` of each in order. A workgroup
// sorts as many segments as fill its tile: each thread its own items, and then ever longer runs by merging.
#include items.wgsl
var<workgroup> tile: array<vec2u, ${THREADS * ITEMS}>;

// Threads are a whole number of banks apart, so their items are shuffled.
fn slot(i: i32) -> i32 { return (i ^ ((i >> 4u) & ${ITEMS - 1})) & ${THREADS * ITEMS - 1}; }

fn work(group: i32, thread: i32) {
    let own = thread * ${ITEMS};
    let first_segment = group * (${THREADS * ITEMS} >> u32(u.span_bits));
    let segment = min(first_segment + (own >> u32(u.span_bits)), u.segments - 1);
    let start = row_start(quotient(segment, u.per_row));
    let along = modulo(segment, u.per_row) * u.span + (own & (u.span - 1));
    #for j in range(ITEMS)
    var item${j}: vec2u = item_or_last(start, along + ${j});
    #end

    // Only neighbours change places, which keeps equal keys in order.
    for (var turn = 0; turn < ${ITEMS // 2}; turn++) {
        #for j in [*range(0, ITEMS, 2), *range(1, ITEMS - 1, 2)]
        let swaps${j}: bool = item${j}.x > item${j + 1}.x;
        let lower${j}: vec2u = select(item${j}, item${j + 1}, swaps${j});
        item${j + 1} = select(item${j + 1}, item${j}, swaps${j});
        item${j} = lower${j};
        #end
    }

    let wanted = (u.run + ${ITEMS - 1}) & ${-ITEMS};
    for (var width = ${ITEMS}; width < u.span; width *= 2) {
        #for j in range(ITEMS)
        tile[slot(own + ${j})] = item${j};
        #end
        workgroupBarrier();
        let rank = own & (2 * width - 1);
        if (rank < wanted) {
            // Bisection finds how far the merge has come at this thread's first item. The left run wins ties.
            let first = own - rank;
            let sorted = min(width, wanted);
            var low = max(0, rank - sorted);
            var high = min(rank, sorted);
            while (low < high) {
                let taken = (low + high) >> 1u;
                let needs_more: bool = tile[slot(first + taken)].x <= tile[slot(first + width + rank - taken - 1)].x;
                low = select(low, taken + 1, needs_more);
                high = select(taken, high, needs_more);
            }
            var left = first + low;
            var right = first + width + rank - low;
            var a: vec2u = tile[slot(left)];
            var b: vec2u = tile[slot(right)];
            #for j in range(ITEMS)
            let takes_left${j}: bool = right >= first + width + sorted || (left < first + sorted && a.x <= b.x);
            item${j} = select(b, a, takes_left${j});
            #if j < ITEMS - 1
            left += i32(takes_left${j});
            right += i32(!takes_left${j});
            let next${j}: vec2u = tile[slot(select(right, left, takes_left${j}))];
            a = select(a, next${j}, takes_left${j});
            b = select(next${j}, b, takes_left${j});
            #end
            #end
        }
        workgroupBarrier();
    }

    #for j in range(ITEMS)
    tile[slot(own + ${j})] = item${j};
    #end
    workgroupBarrier();
    for (var i = thread; i < ${THREADS * ITEMS}; i += ${THREADS}) {
        let stored = first_segment + (i >> u32(u.span_bits));
        let rank = i & (u.span - 1);
        if (rank < u.run && stored < u.segments) {
            let place = modulo(stored, u.per_row) * u.run + rank;
            if (place < u.result_length) { put(result_start(quotient(stored, u.per_row)), place, tile[slot(i)]); }
        }
    }
}
