// A left factor's a + bi becomes the pair (a, b), and a right one's the block ((a, b), (-b, a)). Their product is a pair.
fn value(i: i32) -> ${T} {
    #if JOB == "numbers"
    return vec2f(x_at(2 * i), x_at(2 * i + 1));
    #else
    #if JOB == "pairs"
    let z: vec2f = x_at(i >> 1u);
    #else
    let row = quotient(i >> 1u, u.columns);
    let element: vec2f = x_at((row >> 1u) * u.columns + modulo(i >> 1u, u.columns));
    let z: vec2f = select(element, times_i(element), (row & 1) == 1);
    #end
    return select(z.x, z.y, (i & 1) == 1);
    #end
}
