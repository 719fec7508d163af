// Invocation n of a kernel that gives values or quads.
#if UNIT == "quad"
fn block(n: i32) { store_quad(n, finish_quad(n${', quad(n)' if HAS_BODY else ''})); }
#elif VALUES == 1
fn block(n: i32) { store(n, finish(n${', value(n)' if HAS_BODY else ''})); }
#else
fn block(n: i32) {
    // Spare lanes repeat the last element, so `value` never sees an index out of range.
    #if VALUES == 2
    let last = min(2 * n + 1, u.elements - 1);
    let first: ${OUT} = finish(2 * n${', value(2 * n)' if HAS_BODY else ''});
    result0 = vec4u(bitcast<vec2u>(first), bitcast<vec2u>(finish(last${', value(last)' if HAS_BODY else ''})));
    #else
    var lanes: ${OUT4} = ${OUT4}(${OUT}(0));
    for (var lane = 0; lane < 4; lane++) {
        let i = min(4 * n + lane, u.elements - 1);
        lanes[lane] = finish(i${', ' + narrowed('value(i)', RESULT) if HAS_BODY else ''});
    }
    store_quad(n, lanes);
    #end
}
#end
