    #if IN_QUADS
    // Halves come and go four at a time, so a thread keeps whole quads of its row. All loads start before any is unpacked.
    #for n in range(KEPT // 4)
    let q${n} = ((row * u.length) >> 2u) + (thread & (u.team - 1)) + ${n} * u.team;
    let is_kept${n}: bool = 4 * q${n} < stop;
    let loaded${n}: vec4f = x_quad(select(0, q${n}, is_kept${n}));
    #end
    #for k in range(KEPT)
    kept${k} = select(kept${k}, loaded${k // 4}.${"xyzw"[k % 4]}, is_kept${k // 4});
    #end
    #end
