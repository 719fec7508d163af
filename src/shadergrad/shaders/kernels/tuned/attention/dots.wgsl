// The products of the own rows of `name` with the passing rows.
#for r in range(TILE.rows)
var ${dots}${r}: vec4f = vec4f(0.0);
#end
for (var lowest = 0; lowest < ${TILE.quads(name)}; lowest += ${TILE.together(name)}) {
    #for step in range(TILE.together(name))
    {
        let d = lowest + ${step};
        #for j in range(4)
        let other${j}: vec4f = passing[slot(x, ${8 * j}, d)];
        #end
        #for r in range(TILE.rows)
        let own${r}: vec4f = own_${name}[d * OWN + y + ${16 * r}];
        #for lane in "xyzw"
        ${dots}${r} += own${r}.${lane} * vec4f(other0.${lane}, other1.${lane}, other2.${lane}, other3.${lane});
        #end
        #end
    }
    #end
}
