// Scans each part of (outer, length, inner) a tile at a time, or with JOB "totals" only combines it. Teams of `u.team`
// threads share a part, `u.width` threads apart. A thread has ${ITEMS} neighbours, which reach it through `items` so
// that loads and stores run along memory. A spare word after each thread's avoids bank conflicts.
var<workgroup> items: array<${T}, ${THREADS * (ITEMS + 1)}>;
var<workgroup> sums: array<${T}, ${2 * THREADS}>;

fn combined(a: ${T}, b: ${T}) -> ${T} { return ${scalar_call(COMBINE, RESULT, "a", "b")}; }
fn neutral() -> ${T} { return ${constant_value("neutral", RESULT)}; }

// Leaves the running totals of each team's values in `sums`, from the index that it gives.
fn scan_teams(value: ${T}, thread: i32, member: i32) -> i32 {
    var total: ${T} = value;
    var side = 0;
    workgroupBarrier();
    sums[thread] = total;
    for (var apart = 1; apart < u.team; apart += apart) {
        workgroupBarrier();
        if (member >= apart) { total = combined(sums[side + thread - apart * u.width], total); }
        side = ${THREADS} - side;
        sums[side + thread] = total;
    }
    workgroupBarrier();
    return side;
}

fn work(number: i32, thread: i32) {
    // The totals are taken backwards, which leaves the first parts in the cache for the scan.
    let group = ${"u.groups - 1 - number" if JOB == "totals" else "number"};
    let member = modulo(quotient(thread, u.width), u.team);
    let leader = thread - member * u.width;
    let last_member = leader + (u.team - 1) * u.width;
    let column = modulo(group, u.tiles_x) * u.width + modulo(thread, u.width);
    let row = quotient(group, u.tiles_x) * quotient(${THREADS}, u.width * u.team) + quotient(thread, u.width * u.team);
    let is_real: bool = row < u.rows && column < u.inner;
    let part = modulo(row, u.parts);
    let start = select(0, quotient(row, u.parts) * u.length * u.inner + column, is_real);
    let stop = select(0, u.length, is_real);

    var carry: ${T} = neutral();
    #if JOB == "carried"
    for (var k = member; k < select(0, part, is_real); k += u.team) {
        carry = combined(carry, totals_at((row - part + k) * u.inner + column));
    }
    let earlier = scan_teams(carry, thread, member);
    carry = sums[earlier + last_member];
    #end

    for (var tile = 0; tile < u.tiles; tile++) {
        let first = (part * u.tiles + tile) * u.team * ${ITEMS};
        #for turn in range(ITEMS)
        let j${turn} = member + ${turn} * u.team;
        let x${turn}: ${T} = select(neutral(), x_at(start + min(first + j${turn}, u.length - 1) * u.inner), first + j${turn} < stop);
        #end
        #if JOB == "totals"
        var total: ${T} = x0;
        #for turn in range(1, ITEMS)
        total = combined(total, x${turn});
        #end
        carry = combined(carry, total);
        #else
        workgroupBarrier();
        #for turn in range(ITEMS)
        let slot${turn} = (leader + quotient(j${turn}, ${ITEMS}) * u.width) * ${ITEMS + 1} + modulo(j${turn}, ${ITEMS});
        items[slot${turn}] = x${turn};
        #end
        workgroupBarrier();
        let own = thread * ${ITEMS + 1};
        let running0: ${T} = items[own];
        #for turn in range(1, ITEMS)
        let running${turn}: ${T} = combined(running${turn - 1}, items[own + ${turn}]);
        #end
        let side = scan_teams(running${ITEMS - 1}, thread, member);
        var before: ${T} = carry;
        if (member > 0) { before = combined(carry, sums[side + thread - u.width]); }
        carry = combined(carry, sums[side + last_member]);
        #for turn in range(ITEMS)
        items[own + ${turn}] = combined(before, running${turn});
        #end
        workgroupBarrier();
        #for turn in range(ITEMS)
        if (first + j${turn} < stop) {
            let i = start + (first + j${turn}) * u.inner;
            store(i, finish(i, items[slot${turn}]));
        }
        #end
        #end
    }

    #if JOB == "totals"
    let side = scan_teams(carry, thread, member);
    if (member == 0 && is_real) { store(row * u.inner + column, sums[side + last_member]); }
    #end
}
