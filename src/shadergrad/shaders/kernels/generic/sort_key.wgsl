// A low and a high word that compare, as an int64, like the value. Without the high word they compare unsigned.
fn sort_key(element: ${scalar_type(X)}) -> vec2u {
    #if kind_of(X) == "f"
    if (is_nan(element)) { return vec2u(0xffffffffu, 0u); }
    let size: u32 = size_bits(element);
    return vec2u(select(0x80000000u + size, 0x80000000u - size, has_sign_bit(element)), 0u);
    #elif X.itemsize == 8
    return element;
    #elif kind_of(X) == "i"
    return vec2u(u32(element) ^ 0x80000000u, 0u);
    #else
    return vec2u(u32(element), 0u);
    #end
}
