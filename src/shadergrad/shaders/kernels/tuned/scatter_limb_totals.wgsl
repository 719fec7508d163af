// The number that each cell of each copy of scatter_limbs.wgsl's table holds. The first copy also gets the base.
fn value(i: i32) -> ${T} {
    #if kind_of(RESULT) == "f"
    // In units of the highest limb that is used, so that nothing overflows before the end. Eight are loaded together.
    var total: f32 = 0.0;
    var highest = -1;
    for (var top = ${LIMBS - 2}; top >= 0; top -= 8) {
        #for n in range(8)
        let count${n} = select(0, table_at(max(top - ${n}, 0) * u.limb_stride + i), top >= ${n});
        #end
        #for n in range(8)
        if (count${n} != 0) {
            highest = select(highest, top - ${n}, total == 0.0);
            total = as_rounded(total + times_two_to(f32(count${n}), 8 * (top - ${n} - highest)));
        }
        #end
    }
    total = select(times_two_to(total, 8 * highest - 155), float_from_bits(0x80000000u), highest < 0);
    let infinities = table_at(${LIMBS - 1} * u.limb_stride + i);
    if (infinities != 0) { total = select(negated_if(infinity(), infinities == 2), not_a_number(), infinities == 3); }
    #else
    var total: ${T} = bitcast<${T}>(table_at(i));
    #end
    if (i < u.cells) { total += base_at(i); }
    return total;
}
