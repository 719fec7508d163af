// Four elements of a small type, to and from the words that hold them.
fn unpack_uint8(word: u32) -> vec4u { return (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u); }
fn unpack_int8(word: u32) -> vec4i { return (vec4i(i32(word)) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u); }
fn unpack_bool(word: u32) -> vec4b { return vec4b(unpack_uint8(word)); }
fn unpack_float16(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

fn pack_uint8(lanes: vec4u) -> u32 {
    let bytes: vec4u = lanes & vec4u(255u);
    return bytes.x | (bytes.y << 8u) | (bytes.z << 16u) | (bytes.w << 24u);
}
fn pack_int8(lanes: vec4i) -> u32 { return pack_uint8(vec4u(lanes)); }
fn pack_bool(lanes: vec4b) -> u32 { return pack_uint8(vec4u(lanes)); }
fn pack_float16(lanes: vec4f) -> vec2u {
    let halves: vec4f = round_to_halves(lanes);
    return vec2u(pack2x16float(halves.xy), pack2x16float(halves.zw));
}

// To the nearest float16, ties to even. Drivers round their own conversions as they like.
fn round_to_half(x: f32) -> f32 {
    let size: u32 = bitcast<u32>(x) & 0x7fffffffu;
    var rounded: u32 = (size + 0xfffu + ((size >> 13u) & 1u)) & 0xffffe000u;
    if (size < 0x38800000u) { rounded = bitcast<u32>(round(abs(x) * 16777216.0) * 5.9604644775390625e-8); }
    if (size >= 0x477ff000u) { rounded = select(0x7f800000u, 0x7fc00000u, size > 0x7f800000u); }
    return bitcast<f32>(rounded | (bitcast<u32>(x) & 0x80000000u));
}
fn round_to_halves(x: vec4f) -> vec4f {
    return vec4f(round_to_half(x.x), round_to_half(x.y), round_to_half(x.z), round_to_half(x.w));
}
