#if UNIT == "quad"
fn quad(q: i32) -> ${T4} {
    if (u.aligned != 0) { return aligned_quad(4 * q); }
    let last = u.elements - 1;
    return ${T4}(value(4 * q), value(min(4 * q + 1, last)), value(min(4 * q + 2, last)), value(min(4 * q + 3, last)));
}
#end
