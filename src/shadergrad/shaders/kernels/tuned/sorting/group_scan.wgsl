// For 256 threads, as 16 teams of 16. A team's values are a bank further than those of the team before it.
var<workgroup> scanned: array<u32, 272>;
var<workgroup> team_totals: array<u32, 16>;

// The sum over the threads before this one, and over all. A barrier must come between two calls.
fn group_scan(thread: i32, value: u32) -> vec2u {
    let team = thread >> 4u;
    scanned[thread + team] = value;
    workgroupBarrier();
    if (thread < 16) {
        #for member in range(16)
        let value${member}: u32 = scanned[thread * 17 + ${member}];
        #end
        var total = 0u;
        #for member in range(16)
        scanned[thread * 17 + ${member}] = total;
        total += value${member};
        #end
        team_totals[thread] = total;
    }
    workgroupBarrier();
    var sums = vec2u(scanned[thread + team], 0u);
    #for other in range(16)
    sums += vec2u(select(0u, team_totals[${other}], ${other} < team), team_totals[${other}]);
    #end
    return sums;
}
