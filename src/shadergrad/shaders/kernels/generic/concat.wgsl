// Each output row holds a row of every part, from bound k to bound k + 1.
fn value(i: i32) -> ${T} {
    let row = quotient(i, u.bound${PARTS});
    let column = i - row * u.bound${PARTS};
    #for k in range(PARTS - 1, 0, -1)
    if (column >= u.bound${k}) { return part${k}_at(row * (u.bound${k + 1} - u.bound${k}) + column - u.bound${k}); }
    #end
    return part0_at(row * u.bound1 + column);
}
