// Swaps the input's and the output's innermost axes through shared memory, so that both reads and writes run along
// memory. A tile is 32 along the input's axis by 64 along the output's, and its extra column avoids bank conflicts.
var<workgroup> tile: array<${T}, 64 * 33>;

fn work(group: i32, thread: i32) {
    let across = modulo(group, u.tiles_across) * 32;
    var rest = quotient(group, u.tiles_across);
    let along = modulo(rest, u.tiles_along) * 64;
    rest = quotient(rest, u.tiles_along);
    var source = across + along * u.along_stride;
    var destination = along + across * u.across_stride;
    #for axis in reversed(range(OTHER_AXES))
    source += modulo(rest, u.size${axis}) * u.source_stride${axis};
    destination += modulo(rest, u.size${axis}) * u.destination_stride${axis};
    rest = quotient(rest, u.size${axis});
    #end

    for (var turn = 0; turn < ${2048 // THREADS}; turn++) {
        let x = thread & 31;
        let y = (thread >> 5u) + ${THREADS // 32} * turn;
        var element: ${T} = ${T}(0);
        if (across + x < u.across && along + y < u.along) { element = x_at(source + y * u.along_stride + x); }
        tile[y * 33 + x] = element;
    }
    workgroupBarrier();
    #if IN_QUADS
    for (var turn = 0; turn < ${512 // THREADS}; turn++) {
        let y = 4 * (thread & 15);
        let x = (thread >> 4u) + ${THREADS // 16} * turn;
        let q = (destination + x * u.across_stride + y) >> 2u;
        let lanes: vec4f = vec4f(${", ".join("tile[(y + %d) * 33 + x]" % lane for lane in range(4))});
        if (across + x < u.across && along + y < u.along) { store_quad(q, finish_quad(q, lanes)); }
    }
    #else
    for (var turn = 0; turn < ${2048 // THREADS}; turn++) {
        let y = thread & 63;
        let x = (thread >> 6u) + ${THREADS // 64} * turn;
        let i = destination + x * u.across_stride + y;
        if (across + x < u.across && along + y < u.along) { store(i, finish(i, tile[y * 33 + x])); }
    }
    #end
}
