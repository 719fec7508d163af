// (rows, terms) to (rows, parts) quads, whose x and y are sums and whose z is a maximum. The parts interleave.
#if TERMS == "deviations"
#include row_moments.wgsl
#end

fn quad(q: i32) -> vec4f {
    let row = quotient(q, u.parts);
    #if TERMS == "values"
    let share: f32 = 1.0 / f32(u.length);
    #elif TERMS == "deviations"
    let rough: vec4f = rough_quad(row);
    let scale: f32 = row_scale(rough.z);
    #end
    var totals: vec4f = vec4f(0.0);
    for (var k = modulo(q, u.parts); k < u.terms; k += u.parts) {
        #if TERMS == "values"
        let x: f32 = x_at(row * u.terms + k);
        let term: vec4f = vec4f(as_rounded(x * share), 0.0, abs(x), 0.0);
        #elif TERMS == "deviations"
        let x: f32 = deviation(x_at(row * u.terms + k), rough.x, scale);
        let term: vec4f = vec4f(x, x * x, 0.0, 0.0);
        #else
        let term: vec4f = x_quad(row * u.terms + k);
        #end
        totals = vec4f(totals.x + term.x, totals.y + term.y, max(totals.z, term.z), 0.0);
    }
    return totals;
}
