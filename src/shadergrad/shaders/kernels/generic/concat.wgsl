// Each output row holds a row of every part, from bound k to bound k + 1.
#for function, result, read, shift in [("value", T, "at", 0), ("aligned_quad", T4, "quad", 2)][: 2 if UNIT == "quad" else 1]
fn ${function}(i: i32) -> ${result} {
    let row = quotient(i, u.bound${PARTS});
    let column = i - row * u.bound${PARTS};
    #for k in range(PARTS - 1, 0, -1)
    if (column >= u.bound${k}) {
        return part${k}_${read}((row * (u.bound${k + 1} - u.bound${k}) + column - u.bound${k}) >> ${shift}u);
    }
    #end
    return part0_${read}((row * u.bound1 + column) >> ${shift}u);
}
#end
#include copied_quad.wgsl
