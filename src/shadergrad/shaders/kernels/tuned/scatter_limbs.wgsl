// Adds update n to its cell in one copy of a table of (limbs, copies, cells) integers, which wrap.
#if kind_of(X) == "f"
// A float is its significand times a power of two. Limb k counts units of 2^(8k - 155), so the significand fits a limb,
// and what overflows from one is a single unit of the fourth after it. That costs another atomic, so 1.0, which most
// weights are near, fills only a sixteenth of its limb. The last limb has a bit for each infinity.
fn add(cell: i32, x: f32) {
    let exponent = i32(size_bits(x) >> 23u);
    if (exponent == 255) {
        let seen = result_atomic_or(${LIMBS - 1} * u.limb_stride + cell, select(select(1, 2, has_sign_bit(x)), 3, is_nan(x)));
        return;
    }
    let significand = i32(size_bits(x) & 0x7fffffu) | select(0x800000, 0, exponent == 0);
    let place = max(exponent, 1) + 5;
    var amount = select(1, -1, has_sign_bit(x)) * (significand << u32(place & 7));
    for (var limb = place >> 3u; amount != 0 && limb < ${LIMBS - 1}; limb += 4) {
        let old = result_atomic_add(limb * u.limb_stride + cell, amount);
        let wrapped = bitcast<i32>(bitcast<u32>(old) + bitcast<u32>(amount));
        amount = select(0, select(1, -1, amount < 0), ((old ^ wrapped) & (amount ^ wrapped)) < 0);
    }
}
#else
fn add(cell: i32, x: ${scalar_type(X)}) { let old = result_atomic_add(cell, bitcast<i32>(x)); }
#end

fn block(n: i32) {
    let row = quotient(n, u.inner);
    let outer = quotient(row, u.picks);
    let index = indices_at(row - select(outer * u.picks, 0, u.lists > 1));
    #if DROPS
    if (!is_inside_${INDEX}(index, u.length)) { return; }
    #end
    let cell = (outer * u.length + position_${INDEX}(index, u.length)) * u.inner + n - row * u.inner;
    add((row & (u.copies - 1)) * u.cells + cell, updates_at(n));
}
