// Transforms the variables that the list `v` names, in place.
{
    #if len(v) == 2
    let gap: vec2f = ${v[0]} - ${v[1]};
    ${v[0]} += ${v[1]};
    ${v[1]} = gap;
    #elif len(v) % 2 == 0
    #for part in range(len(v) // 4)
    #for a, b, c, d in [v[part :: len(v) // 4]]
    let sum${part}: vec2f = ${a} + ${c};
    let gap${part}: vec2f = ${a} - ${c};
    let other_sum${part}: vec2f = ${b} + ${d};
    let other_gap${part}: vec2f = vec2f(${b}.y - ${d}.y, ${d}.x - ${b}.x);
    let part${part}_0: vec2f = sum${part} + other_sum${part};
    let part${part}_1: vec2f = gap${part} + other_gap${part};
    let part${part}_2: vec2f = sum${part} - other_sum${part};
    let part${part}_3: vec2f = gap${part} - other_gap${part};
    #end
    #end
    #if len(v) == 4
    #for r in range(4)
    ${v[r]} = part0_${r};
    #end
    #else
    let turned0: vec2f = part1_0;
    let turned1: vec2f = 0.707106781 * vec2f(part1_1.x + part1_1.y, part1_1.y - part1_1.x);
    let turned2: vec2f = vec2f(part1_2.y, -part1_2.x);
    let turned3: vec2f = 0.707106781 * vec2f(part1_3.y - part1_3.x, -part1_3.x - part1_3.y);
    #for r in range(4)
    ${v[r]} = part0_${r} + turned${r};
    ${v[r + 4]} = part0_${r} - turned${r};
    #end
    #end
    #else
    // Terms r and -r have conjugate roots, and so have those two results.
    #for pairs in [range(1, len(v) // 2 + 1)]
    #for r in pairs
    let sum${r}: vec2f = ${v[r]} + ${v[-r]};
    let gap${r}: vec2f = vec2f(${v[r]}.y - ${v[-r]}.y, ${v[-r]}.x - ${v[r]}.x);
    #end
    #for k in pairs
    let even${k}: vec2f = ${v[0]} + ${' + '.join('sum%d * (%r)' % (r, waves[r * k % len(v)].real) for r in pairs)};
    let odd${k}: vec2f = ${' + '.join('gap%d * (%r)' % (r, waves[r * k % len(v)].imag) for r in pairs)};
    ${v[k]} = even${k} + odd${k};
    ${v[-k]} = even${k} - odd${k};
    #end
    ${v[0]} += ${' + '.join('sum%d' % r for r in pairs)};
    #end
    #end
}
