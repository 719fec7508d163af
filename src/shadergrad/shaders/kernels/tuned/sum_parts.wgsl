// Adds the parts of a tiled product, and drops the padding of its rows.
#if FRAGMENT
#include plane_quad.wgsl

fn part_quad(part: i32, place: i32, q: i32) -> ${T4} {
    let batch = modulo(quotient(place, u.result_batch_stride), u.batches);
    let row = modulo(quotient(place, u.result_row_stride), u.rows);
    return plane_quad(((part * u.batches + batch) * u.tiles_y + (row >> 2u)) * u.row_quads + q, row & 3);
}
#else
fn part_quad(part: i32, place: i32, q: i32) -> ${T4} { return plane0_quad(part * u.part_quads + place * u.row_quads + q); }
#end

fn padded_quad(place: i32, q: i32) -> ${T4} {
    var total: ${T4} = part_quad(0, place, q);
    var part = 1;
    #if not FRAGMENT
    for (; part + 3 < u.parts; part += 4) {  // four loads in flight
        total += (part_quad(part, place, q) + part_quad(part + 1, place, q))
            + (part_quad(part + 2, place, q) + part_quad(part + 3, place, q));
    }
    #end
    for (; part < u.parts; part++) { total += part_quad(part, place, q); }
    return total;
}

#include padded_rows.wgsl
