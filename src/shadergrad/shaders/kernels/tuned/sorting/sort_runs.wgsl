// Merges up to ${WAYS} neighbouring sorted runs into one, cut off at `merged_run`. An item's place is the number of items
// before it in all of them. The bisections that count those go in step, so that their loads overlap.
#include items.wgsl

fn block(n: i32) {
    let row = quotient(n, u.length);
    let start = row_start(row);
    let along = n - start;
    let item: vec2u = item_at(start, along);
    let own_run = quotient(along, u.scalar_run);
    let merge = quotient(own_run, ${WAYS});
    let own_way = own_run - merge * ${WAYS};
    let first = merge * ${WAYS} * u.scalar_run;
    #for way in range(WAYS)
    let first${way} = first + ${way} * u.scalar_run;
    let size${way} = select(clamp(u.length - first${way}, 0, u.scalar_run), 0, own_way == ${way});
    var before${way} = 0;
    #end
    for (var step = u.scalar_first_step; step > 0; step = step >> 1u) {
        #for way in range(WAYS)
        var key${way} = 0u;
        if (before${way} + step <= size${way}) { key${way} = item_at(start, first${way} + before${way} + step - 1).x; }
        #end
        #for way in range(WAYS)
        let precedes${way}: bool = key${way} < item.x || (key${way} == item.x && ${way} < own_way);
        before${way} += select(0, step, precedes${way} && before${way} + step <= size${way});
        #end
    }
    let rank = along - own_run * u.scalar_run + ${" + ".join("before%d" % way for way in range(WAYS))};
    if (rank < u.scalar_merged_run) { put(result_start(row), merge * u.scalar_merged_run + rank, item); }
}
