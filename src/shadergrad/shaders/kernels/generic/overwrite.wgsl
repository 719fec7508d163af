// Writing new values into x's own memory, or saving what that would overwrite. The including template defines:
//   destination(n)  the element of x that new value n goes to, or -1. No two have the same.
//   source_of(i)    the reverse, or -1
//   updated(i, n)   what element i becomes. Of x it may read only that element.
#if JOB == "save"
// Here x is read as words. An entry of the patch is a word's index, or -1, and the word.
fn value(entry: i32) -> vec2u {
    let i = destination(${'entry >> 1u' if ITEMSIZE == 8 else 'entry'});
    if (i < 0) { return vec2u(0xffffffffu, 0u); }
    let word = ${'2 * i + (entry & 1)' if ITEMSIZE == 8 else 'quotient(i, %d)' % (4 // ITEMSIZE)};
    return vec2u(u32(word), x_at(word));
}
#elif OUTPUT.itemsize >= 4
fn block(n: i32) {
    let i = destination(n);
    if (i >= 0) { store(i, updated(i, n)); }
}
#else
// A quad is stored whole, so the invocation of its first new element writes them all, and no other reads it.
fn block(n: i32) {
    let first_new = destination(n);
    if (first_new < 0) { return; }
    let q = first_new >> 2u;
    for (var i = 4 * q; i < first_new; i++) {
        if (source_of(i) >= 0) { return; }
    }
    var lanes: ${T4} = ${T4}(${T}(0));
    var is_new: vec4u = vec4u(0u);
    for (var i = first_new; i < min(4 * q + 4, u.elements); i++) {
        let own = source_of(i);
        if (own >= 0) {
            lanes[i & 3] = updated(i, own);
            is_new[i & 3] = 0xffffffffu;
        }
    }
    // The other elements keep their bits, which a conversion there and back might not.
    #if OUTPUT.itemsize == 1
    let mask: u32 = pack_uint8(is_new);
    #else
    let mask: vec2u = (is_new.xz & vec2u(0xffffu)) | (is_new.yw & vec2u(0xffff0000u));
    #end
    store_element(q, (pack_${OUTPUT.name}(lanes) & mask) | (x_element(q) & ~mask));
}
#end
