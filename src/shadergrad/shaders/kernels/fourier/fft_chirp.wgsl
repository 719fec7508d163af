// The two ends of Bluestein's transform, which is a convolution between two products with a chirp.
#include ends.wgsl

fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let n = modulo(row, u.kept);
    if (n >= u.length) { return ${T}(0); }
    let z: vec2f = point(x_at(index_of(quotient(row, u.kept), n, modulo(i, u.inner))), n);
    return result(multiply_c(z, chirp_at(n)), n);
}
