// Four elements of a small type, to and from the words that hold them.
fn unpack_uint8(word: u32) -> vec4u { return (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u); }
fn unpack_int8(word: u32) -> vec4i { return (vec4i(i32(word)) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u); }
fn unpack_bool(word: u32) -> vec4b { return vec4b(unpack_uint8(word)); }
fn unpack_float16(words: vec2u) -> vec4f { return vec4f(unpack2x16float(words.x), unpack2x16float(words.y)); }

// The float16 in a word's low bits, by arithmetic that the fragment stage has too.
fn low_half(word: u32) -> f32 {
    let size: u32 = word & 0x7fffu;
    var bits: u32 = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    if (size < 0x400u) { bits = bitcast<u32>(f32(size) * 5.9604644775390625e-8); }
    return bitcast<f32>(bits | ((word & 0x8000u) << 16u));
}

fn pack_uint8(lanes: vec4u) -> u32 {
    let bytes: vec4u = lanes & vec4u(255u);
    return bytes.x | (bytes.y << 8u) | (bytes.z << 16u) | (bytes.w << 24u);
}
fn pack_int8(lanes: vec4i) -> u32 { return pack_uint8(vec4u(lanes)); }
fn pack_bool(lanes: vec4b) -> u32 { return pack_uint8(vec4u(lanes)); }
fn pack_float16(lanes: vec4f) -> vec2u { return vec2u(pack_halves(lanes.xy), pack_halves(lanes.zw)); }
fn pack_halves(x: vec2f) -> u32 { return pack_exact_halves(vec2f(round_to_half(x.x), round_to_half(x.y))); }

// The built-in may do anything with an infinity or a NaN, and SwiftShader's spoils both halves.
fn pack_exact_halves(x: vec2f) -> u32 {
    let low: u32 = half_if_not_finite(x.x);
    let high: u32 = half_if_not_finite(x.y);
    return pack2x16float(vec2f(select(0.0, x.x, low == 0u), select(0.0, x.y, high == 0u))) | low | (high << 16u);
}
fn half_if_not_finite(x: f32) -> u32 {
    let size: u32 = bitcast<u32>(x) & 0x7fffffffu;
    return select(0u, ((bitcast<u32>(x) >> 16u) & 0x8000u) | select(0x7c00u, 0x7e00u, size > 0x7f800000u), size >= 0x7f800000u);
}

// FXC makes a dot product of `v[i]`, through which a NaN or an infinity in any lane spoils the others.
fn lane_f(v: vec4f, i: i32) -> f32 {
    let pair: vec2f = select(v.xy, v.zw, (i & 2) != 0);
    return select(pair.x, pair.y, (i & 1) != 0);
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

// A bfloat16 is the upper half of a float32. All of this goes by the bits, so subnormal numbers and NaN stay.
fn widen_bfloats(bits: vec4u) -> vec4f {
    let wide: vec4u = bits << vec4u(16u);
    return vec4f(bitcast<f32>(wide.x), bitcast<f32>(wide.y), bitcast<f32>(wide.z), bitcast<f32>(wide.w));
}
fn unpack_bfloat16(words: vec2u) -> vec4f { return widen_bfloats(vec4u(words.x, words.x >> 16u, words.y, words.y >> 16u)); }

// The bits of the nearest bfloat16, ties to even. A NaN would round to infinity, so it gets its quiet bit instead.
fn bfloat_bits(x: f32) -> u32 {
    let bits: u32 = bitcast<u32>(x);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, is_nan(x)) >> 16u;
}
fn bfloat_lanes(x: vec4f) -> vec4u { return vec4u(bfloat_bits(x.x), bfloat_bits(x.y), bfloat_bits(x.z), bfloat_bits(x.w)); }
fn round_to_bfloat(x: f32) -> f32 { return bitcast<f32>(bfloat_bits(x) << 16u); }
fn pack_bfloat16(lanes: vec4f) -> vec2u {
    let bits: vec4u = bfloat_lanes(lanes);
    return vec2u(bits.x | (bits.y << 16u), bits.z | (bits.w << 16u));
}

// An integer as a float32 that rounds to the right bfloat16: bits that don't fit leave a sticky bit, and aren't rounded.
fn sticky_f_from_l(x: vec2u) -> f32 {
    var size: vec2u = abs_l(x);
    var scale: f32 = select(1.0, -1.0, i32(x.y) < 0);
    for (var turn = 0; turn < 5; turn++) {
        if (size.y != 0u || size.x >= 0x1000000u) {
            size = vec2u((size.x >> 8u) | (size.y << 24u) | u32((size.x & 255u) != 0u), size.y >> 8u);
            scale *= 256.0;
        }
    }
    return f32(size.x) * scale;
}
