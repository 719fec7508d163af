// Adds the passing rows, which are of `name`, times their weights.
for (var pair = 0; pair < 8; pair += 2) {
    #for step in range(2)
    {
        let low = pair + ${step};
        #for r in range(TILE.rows)
        let weight${r}: vec4f = weights[partner(thread, low) + ${THREADS * r}];
        #end
        #for j, lane in enumerate("xyzw")
        #for e in range(0, TILE.quads(name), 8)
        let term${j}_${e}: vec4f = passing[slot(low, ${8 * j}, ${"x + %d" % e if e + 8 <= TILE.quads(name) else "min(x + %d, %d)" % (e, TILE.quads(name) - 1)})];
        #for r in range(TILE.rows)
        ${sums}${r}_${e} += weight${r}.${lane} * term${j}_${e};
        #end
        #end
        #end
    }
    #end
}
