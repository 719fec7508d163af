// How a pass reads (outer, stored, inner) and writes (outer, kept, inner). Only a transform's first and last pass do
// more than copy. An inverse transform is a forward one between two conjugations, which are signs here.

fn index_of(outer: i32, n: i32, column: i32) -> i32 {
    return (outer * u.stored + ${'min(n, u.length - n)' if READS_HALF else 'n'}) * u.inner + column;
}

// Point n, from the element at its index. Half of a real signal's spectrum stands for its mirror image too.
#if kind_of(INPUTS[0].dtype) == "f"
fn point(element: f32, n: i32) -> vec2f { return vec2f(element, 0.0); }
#else
fn point(element: vec2f, n: i32) -> vec2f {
    let imaginary: f32 = element.y * bitcast<f32>(u.scalar_sign_0);
    #if READS_HALF
    return vec2f(element.x, select(negated_if(imaginary, n >= u.stored), 0.0, n == 0 || 2 * n == u.length));
    #else
    return vec2f(element.x, imaginary);
    #end
}
#end

// Frequency n as it is stored. A real signal's two real frequencies get an imaginary part of exactly +0.
fn result(z: vec2f, n: i32) -> ${T} {
    // Adding +0 takes the sign off a zero that was conjugated.
    let scaled: vec2f = z * bitcast<vec2f>(vec2i(u.scalar_scales_0, u.scalar_scales_1)) + float_from_bits(0u);
    #if T == "f32"
    return scaled.x;
    #elif WRITES_HALF
    return vec2f(scaled.x, select(scaled.y, 0.0, n == 0 || 2 * n == u.length));
    #else
    return scaled;
    #end
}
